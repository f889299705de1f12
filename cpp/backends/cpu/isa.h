#pragma once

namespace hotops::cpu {

enum class Isa { kBaseline, kNeon, kAvx2, kAvx512 };
constexpr Isa kAllIsas[] = {Isa::kBaseline, Isa::kNeon, Isa::kAvx2, Isa::kAvx512};

const char* name_of(Isa isa);
bool is_supported(Isa isa);
// Whether the machine also has that set's instruction for sums of four products of bytes.
bool has_byte_dot_product(Isa isa);

// Whether memory is read fastest as few streams, each with prefetches far ahead.
bool prefers_few_streams();

// The best instruction set that the machine has and HOTOPS_CPU_ISA allows.
Isa active_isa();

// For tests. Plans made earlier keep their kernels.
void set_active_isa(Isa isa);

}  // namespace hotops::cpu

// A `*.isa.cc` file is compiled once per instruction set, into the namespace HOTOPS_ISA. It may
// call no inline function with external linkage from outside that namespace (so no standard
// container or algorithm): the linker keeps one copy, perhaps one that this machine cannot run.
#if defined(__x86_64__)
#define HOTOPS_DECLARE_PER_ISA(...) \
  namespace baseline {              \
  __VA_ARGS__;                      \
  }                                 \
  namespace avx2 {                  \
  __VA_ARGS__;                      \
  }                                 \
  namespace avx512 {                \
  __VA_ARGS__;                      \
  }
#define HOTOPS_FOR_ACTIVE_ISA(name)            \
  (active_isa() == Isa::kAvx512 ? avx512::name \
   : active_isa() == Isa::kAvx2 ? avx2::name   \
                                : baseline::name)
#elif defined(__aarch64__)
#define HOTOPS_DECLARE_PER_ISA(...) \
  namespace baseline {              \
  __VA_ARGS__;                      \
  }                                 \
  namespace neon {                  \
  __VA_ARGS__;                      \
  }
#define HOTOPS_FOR_ACTIVE_ISA(name) (active_isa() == Isa::kNeon ? neon::name : baseline::name)
#else
#define HOTOPS_DECLARE_PER_ISA(...) \
  namespace baseline {              \
  __VA_ARGS__;                      \
  }
#define HOTOPS_FOR_ACTIVE_ISA(name) baseline::name
#endif
