#include "backends/cpu/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <atomic>
#include <cstdlib>

#include "core/failure.h"
#include "core/host_controls.h"

namespace hotops::cpu {
namespace {

constexpr Features kAllAmx = feature::kAmxBf16 | feature::kAmxInt8;
constexpr MatrixUnit kAllUnits[] = {MatrixUnit::kNone, MatrixUnit::kAmx, MatrixUnit::kStandIn};

#if defined(__x86_64__) && defined(__linux__)
// The parts of a thread's state, as XCR0 and the kernel number them.
constexpr int kTileConfigState = 17, kTileDataState = 18;

Features detect_amx() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (__get_cpuid_count(7, 0, &a, &b, &c, &d) == 0 || (d & 1 << 24) == 0) return 0;
  uint32_t saved = 0, upper = 0;
  asm volatile("xgetbv" : "=a"(saved), "=d"(upper) : "c"(0));
  if ((saved >> kTileConfigState & saved >> kTileDataState & 1) == 0) return 0;
  return (d & 1 << 22 ? feature::kAmxBf16 : 0) | (d & 1 << 25 ? feature::kAmxInt8 : 0);
}

// It holds for every thread, and for a child of `fork`. The kernel refuses if it is older than
// 5.16, or if a thread's signal stack has no room for the tiles.
bool request_tiles() {
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack
  return syscall(SYS_arch_prctl, kRequestPermission, kTileDataState) == 0;
}
#else
[[maybe_unused]] Features detect_amx() { return 0; }
bool request_tiles() { return false; }
#endif

// Asked no sooner than needed, since from then on the process's signal stacks must be larger. The
// first answer stands, so that all plans agree. It takes no lock that `fork` could copy.
bool may_use_tiles() {
  enum Answer { kUnknown, kGranted, kRefused };
  static std::atomic<Answer> answer = kUnknown;
  if (Answer unknown = kUnknown; answer.load() == unknown) {
    answer.compare_exchange_strong(unknown, request_tiles() ? kGranted : kRefused);
  }
  return answer.load() == kGranted;
}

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
         (HAS("avx512bf16") ? kAvx512Bf16 : 0) | detect_amx();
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

// Empty where there is no such pair: the kernels for the real tiles are in the AVX-512 copy alone.
std::string_view name_of(const Isa& isa, MatrixUnit unit) {
  if (unit == MatrixUnit::kNone) return isa.name;
  if (unit == MatrixUnit::kStandIn) return isa.name_with_stand_in;
  return isa.needs & feature::kAvx512 ? "avx512+amx" : "";
}

Features features_up_to(std::string_view cap) {
  Features allowed = 0;
  for (const Isa& isa : kAllIsas) {
    allowed |= isa.needs | isa.byte_dot_product | isa.other_extensions;
    for (MatrixUnit unit : kAllUnits) {
      if (name_of(isa, unit) != cap) continue;
      return (machine_features() & (allowed | (unit == MatrixUnit::kAmx ? kAllAmx : 0))) |
             (unit == MatrixUnit::kStandIn ? kAllAmx | feature::kAmxStandIn : 0);
    }
  }
  fail(ErrorKind::kValue, "HOTOPS_CPU_ISA is '", cap,
       "', expected baseline, avx2, avx512, avx512+amx or neon");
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
  const Features active = active_features().load(std::memory_order_relaxed);
  if ((features & ~active) != 0) return false;
  return (features & kAllAmx) == 0 || (active & feature::kAmxStandIn) != 0 || may_use_tiles();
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

bool is_supported(const Isa& isa, MatrixUnit unit) {
  return is_supported(isa) && !name_of(isa, unit).empty() &&
         (unit != MatrixUnit::kAmx || ((machine_features() & kAllAmx) != 0 && may_use_tiles()));
}

void set_active_isa(const Isa& isa, MatrixUnit unit) { set_cpu_isa(name_of(isa, unit)); }

}  // namespace hotops::cpu

const char* hotops::cpu_isa() {
  using namespace cpu;
  return name_of(active_isa(), has_features(feature::kAmxStandIn) ? MatrixUnit::kStandIn
                               : has_features(feature::kAmxTile)  ? MatrixUnit::kAmx
                                                                  : MatrixUnit::kNone)
      .data();
}

std::vector<std::string_view> hotops::supported_cpu_isas() {
  std::vector<std::string_view> names;
  for (const cpu::Isa& isa : cpu::kAllIsas) {
    if (is_supported(isa)) names.push_back(isa.name);
  }
  return names;
}

void hotops::set_cpu_isa(std::string_view name) {
  using namespace cpu;
  for (const Isa& isa : kAllIsas) {
    for (MatrixUnit unit : kAllUnits) {
      if (name == name_of(isa, unit) && is_supported(isa, unit)) {
        return active_features().store(features_up_to(name));
      }
    }
  }
  fail(ErrorKind::kValue, "this machine cannot run ", name);
}
