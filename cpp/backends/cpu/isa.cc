#include "backends/cpu/isa.h"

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

Isa active_isa() { return chosen().load(std::memory_order_relaxed); }

void set_active_isa(Isa isa) {
  if (!is_supported(isa)) {
    throw Error(ErrorKind::kValue, std::string("this machine cannot run ") + name_of(isa));
  }
  chosen().store(isa, std::memory_order_relaxed);
}

}  // namespace hotops::cpu
