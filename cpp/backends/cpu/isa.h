#pragma once

#include <cstdint>

namespace hotops::cpu {

// A mask of what a machine has, or of what a kernel needs.
using Features = uint32_t;

namespace feature {
constexpr Features kNeon = 1 << 0;
constexpr Features kNeonDot = 1 << 1;
constexpr Features kAvx2 = 1 << 2;  // with FMA, F16C and BMI2
constexpr Features kAvxVnni = 1 << 3;
constexpr Features kAvx512 = 1 << 4;  // F, BW, DQ and VL
constexpr Features kAvx512Vnni = 1 << 5;
constexpr Features kAvx512Bf16 = 1 << 6;
// Asking for one of these three may ask the kernel for the use of tiles, so ask last.
constexpr Features kAmxTile = 1 << 7;
constexpr Features kAmxBf16 = kAmxTile | 1 << 8;
constexpr Features kAmxInt8 = kAmxTile | 1 << 9;
// Those three are there, but in software. Only a name that ends in "+amx_stand_in" gives this.
constexpr Features kAmxStandIn = 1 << 10;
}  // namespace feature

// What `*.isa.cc` files are compiled for. As a cap, it hides the features of those listed after it.
struct Isa {
  const char* name;
  const char* name_with_stand_in;
  Features needs;
  Features byte_dot_product;  // its instruction for sums of four products of bytes
  Features other_extensions = 0;
};

constexpr Isa kAllIsas[] = {
    {"baseline", "baseline+amx_stand_in", 0, 0},
    {"neon", "neon+amx_stand_in", feature::kNeon, feature::kNeonDot},
    {"avx2", "avx2+amx_stand_in", feature::kAvx2, feature::kAvxVnni},
    {"avx512", "avx512+amx_stand_in", feature::kAvx2 | feature::kAvx512, feature::kAvx512Vnni,
     feature::kAvx512Bf16},
};

// Whether the machine has all of them, and HOTOPS_CPU_ISA allows them.
bool has_features(Features features);

// The best one whose features it has.
const Isa& active_isa();
bool has_byte_dot_product(const Isa& isa);

// Whether memory is read fastest as few streams, each with prefetches far ahead.
bool prefers_few_streams();

// For tests: these ignore HOTOPS_CPU_ISA. Plans made earlier keep their kernels.
bool is_supported(const Isa& isa);
enum class MatrixUnit { kNone, kAmx, kStandIn };
bool is_supported(const Isa& isa, MatrixUnit unit);
void set_active_isa(const Isa& isa, MatrixUnit unit = MatrixUnit::kNone);

}  // namespace hotops::cpu

#define HOTOPS_QUOTE(...) #__VA_ARGS__
#define HOTOPS_QUOTE_VALUE(...) HOTOPS_QUOTE(__VA_ARGS__)
// In a `*.isa.cc` file, a name such as "tiles_avx2".
#define HOTOPS_KERNEL_NAME(stem) stem "_" HOTOPS_QUOTE_VALUE(HOTOPS_ISA)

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
#define HOTOPS_FOR_ACTIVE_ISA(name)              \
  (has_features(feature::kAvx512) ? avx512::name \
   : has_features(feature::kAvx2) ? avx2::name   \
                                  : baseline::name)
#elif defined(__aarch64__)
#define HOTOPS_DECLARE_PER_ISA(...) \
  namespace baseline {              \
  __VA_ARGS__;                      \
  }                                 \
  namespace neon {                  \
  __VA_ARGS__;                      \
  }
#define HOTOPS_FOR_ACTIVE_ISA(name) (has_features(feature::kNeon) ? neon::name : baseline::name)
#else
#define HOTOPS_DECLARE_PER_ISA(...) \
  namespace baseline {              \
  __VA_ARGS__;                      \
  }
#define HOTOPS_FOR_ACTIVE_ISA(name) baseline::name
#endif
