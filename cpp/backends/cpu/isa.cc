#include "backends/cpu/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#include <atomic>
#include <cstdlib>

#include "core/failure.h"
#include "core/host_controls.h"

namespace hotops::cpu {
namespace {

Features detect_features() {
  using namespace feature;
#if defined(__x86_64__)
#define HAS __builtin_cpu_supports
  __builtin_cpu_init();
  if (!(HAS("avx2") && HAS("fma") && HAS("bmi2") && HAS("f16c"))) return 0;
  // Older compilers have no name for AVX-VNNI.
  unsigned a = 0, b = 0, c = 0, d = 0;
  const bool has_vnni = __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 && (a & 1 << 4) != 0;
  const Features narrow = kAvx2 | (has_vnni ? kAvxVnni : 0);
  if (!(HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))) return narrow;
  return narrow | kAvx512 | (HAS("avx512vnni") ? kAvx512Vnni : 0) |
         (HAS("avx512bf16") ? kAvx512Bf16 : 0);
#elif defined(__ARM_FEATURE_DOTPROD)
  return kNeon | kNeonDot;
#elif defined(__aarch64__) && defined(__linux__)
  return kNeon | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? kNeonDot : 0);
#elif defined(__aarch64__)
  return kNeon;
#else
  return 0;
#endif
}

// Asked once, since a hypervisor makes `cpuid` slow.
Features machine_features() {
  static const Features features = detect_features();
  return features;
}

Features features_up_to(std::string_view cap) {
  Features allowed = 0;
  for (const Isa& isa : kAllIsas) {
    allowed |= isa.needs | isa.byte_dot_product | isa.other_extensions;
    if (isa.name == cap) return machine_features() & allowed;
  }
  fail(ErrorKind::kValue, "HOTOPS_CPU_ISA is '", cap, "', expected baseline, avx2, avx512 or neon");
}

std::atomic<Features>& active_features() {
  static std::atomic<Features> features = [] {
    const char* cap = std::getenv("HOTOPS_CPU_ISA");
    return cap == nullptr || *cap == '\0' ? machine_features() : features_up_to(cap);
  }();
  return features;
}

}  // namespace

bool has_features(Features features) {
  return (features & ~active_features().load(std::memory_order_relaxed)) == 0;
}

const Isa& active_isa() {
  const Isa* isa = std::end(kAllIsas) - 1;
  while (!has_features(isa->needs)) --isa;
  return *isa;
}

bool has_byte_dot_product(const Isa& isa) {
  return isa.byte_dot_product != 0 && has_features(isa.byte_dot_product);
}

bool prefers_few_streams() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

bool is_supported(const Isa& isa) { return (isa.needs & ~machine_features()) == 0; }

void set_active_isa(const Isa& isa) { set_cpu_isa(isa.name); }

}  // namespace hotops::cpu

const char* hotops::cpu_isa() { return cpu::active_isa().name; }

std::vector<std::string_view> hotops::supported_cpu_isas() {
  std::vector<std::string_view> names;
  for (const cpu::Isa& isa : cpu::kAllIsas) {
    if (is_supported(isa)) names.push_back(isa.name);
  }
  return names;
}

void hotops::set_cpu_isa(std::string_view name) {
  for (std::string_view supported : supported_cpu_isas()) {
    if (name == supported) return cpu::active_features().store(cpu::features_up_to(name));
  }
  fail(ErrorKind::kValue, "this machine cannot run ", name);
}
