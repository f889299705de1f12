#include "backends/cpu/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#include <atomic>
#include <cstdlib>
#include <string>

#include "hotops/error.h"

namespace hotops::cpu {
namespace {

Isa cap_from_environment() {
  const char* text = std::getenv("HOTOPS_CPU_ISA");
  if (text == nullptr || *text == '\0') return Isa::kAvx512;
  for (Isa isa : kAllIsas) {
    if (std::string(text) == name_of(isa)) return isa;
  }
  throw Error(ErrorKind::kValue, std::string("HOTOPS_CPU_ISA is '") + text +
                                     "', expected baseline, avx2, avx512 or neon");
}

Isa best_allowed() {
  const Isa cap = cap_from_environment();
  Isa best = Isa::kBaseline;
  for (Isa isa : kAllIsas) {
    if (isa <= cap && is_supported(isa)) best = isa;
  }
  return best;
}

std::atomic<Isa>& chosen() {
  static std::atomic<Isa> isa{best_allowed()};
  return isa;
}

}  // namespace

const char* name_of(Isa isa) {
  constexpr const char* kNames[] = {"baseline", "neon", "avx2", "avx512"};
  return kNames[static_cast<int>(isa)];
}

bool is_supported(Isa isa) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("f16c");
  if (isa == Isa::kAvx2) return has_avx2;
  if (isa == Isa::kAvx512) {
    return has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  }
#elif defined(__aarch64__)
  if (isa == Isa::kNeon) return true;
#endif
  return isa == Isa::kBaseline;
}

bool prefers_few_streams() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

bool has_byte_dot_product([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::kAvx512) return __builtin_cpu_supports("avx512vnni");
  // Older compilers have no name for AVX-VNNI, and a hypervisor makes `cpuid` slow.
  static const bool has_avx_vnni = [] {
    unsigned a = 0, b = 0, c = 0, d = 0;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 && (a & 1 << 4) != 0;
  }();
  return isa == Isa::kAvx2 && has_avx_vnni;
#elif defined(__ARM_FEATURE_DOTPROD)
  return isa == Isa::kNeon;
#elif defined(__aarch64__) && defined(__linux__)
  return isa == Isa::kNeon && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

Isa active_isa() { return chosen().load(std::memory_order_relaxed); }

void set_active_isa(Isa isa) {
  if (!is_supported(isa)) {
    throw Error(ErrorKind::kValue, std::string("this machine cannot run ") + name_of(isa));
  }
  chosen().store(isa, std::memory_order_relaxed);
}

}  // namespace hotops::cpu
