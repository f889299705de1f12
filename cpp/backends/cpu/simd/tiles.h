#pragma once

// The verbs of AMX. A kernel is a template over `Amx` and `AmxStandIn`, which have the same ones:
//
//   template <class Tiles> void kernel(...) {
//     Tiles tiles(amx_config(kAmxRows));
//     tiles.load(tmm<4>, a, a_stride); ...
//     tiles.dot_bfloat16(tmm<0>, tmm<4>, tmm<6>);
//   }
//   if (has_features(feature::kAmxBf16)) visit_tiles([&]<class Tiles>() { run = kernel<Tiles>; });
//
// An object holds its thread's tiles while it lives, so a task makes its own, and one at a time.
// A product adds a[m, k] @ b[k, n] to 32-bit sums[m, n]. Each four bytes of a row of `b` are
// consecutive steps along k of one column: two of bfloat16, or four of bytes. Strides count bytes.

#include "backends/cpu/isa.h"
#include "backends/cpu/simd/tiles_stand_in.h"
#include "backends/cpu/simd/vector.h"

// In a `*.isa.cc` file, a name such as "tiles_amx" or "tiles_amx_stand_in".
#define HOTOPS_AMX_KERNEL_NAME(stem, Tiles) (Tiles::kIsStandIn ? stem "_amx_stand_in" : stem "_amx")

namespace hotops::cpu::HOTOPS_ISA {

// Names a tile register.
template <int kTile>
  requires(kTile >= 0 && kTile < kAmxTiles)
struct Tmm {};
template <int kTile>
constexpr Tmm<kTile> tmm;

// For two by two tiles of sums: 0 and 1 come from the rows of `a` in 4, 2 and 3 from those in 5,
// and 6 and 7 hold `b`. With no `lower_rows`, tiles 2, 3 and 5 are not configured.
HOTOPS_INLINE AmxConfig amx_config(int64_t upper_rows, int64_t lower_rows = kAmxRows) {
  const int64_t rows[kAmxTiles] = {upper_rows, upper_rows, lower_rows, lower_rows,
                                   upper_rows, lower_rows, kAmxRows,   kAmxRows};
  AmxConfig config{};
  for (int tile = 0; tile < kAmxTiles; ++tile) {
    config.rows[tile] = static_cast<uint8_t>(rows[tile]);
    config.row_bytes[tile] = rows[tile] > 0 ? kAmxRowBytes : 0;
  }
  return config;
}

class AmxStandIn {
 public:
  static constexpr bool kIsStandIn = true;

  explicit AmxStandIn(const AmxConfig& config) : tiles_(config) {}

  template <int kTile>
  void zero(Tmm<kTile>) {
    tiles_.zero(kTile);
  }
  template <int kTile>
  void load(Tmm<kTile>, const void* from, int64_t stride) {
    tiles_.load(kTile, from, stride);
  }
  // With the hint that the first-level cache need not keep it.
  template <int kTile>
  void load_streaming(Tmm<kTile>, const void* from, int64_t stride) {
    tiles_.load(kTile, from, stride);
  }
  template <int kTile>
  void store(Tmm<kTile>, void* to, int64_t stride) {
    tiles_.store(kTile, to, stride);
  }
  // Rounds to nearest even. Subnormal factors and sums count as zero.
  template <int kSums, int kA, int kB>
  void dot_bfloat16(Tmm<kSums>, Tmm<kA>, Tmm<kB>) {
    tiles_.dot_bfloat16(kSums, kA, kB);
  }
  // The last two arguments give the types of `a` and `b`: `int8_t{}` or `uint8_t{}`. Sums wrap.
  template <int kSums, int kA, int kB, class A = int8_t, class B = int8_t>
  void dot_bytes(Tmm<kSums>, Tmm<kA>, Tmm<kB>, A = {}, B = {}) {
    tiles_.dot_bytes(kSums, kA, std::is_signed_v<A>, kB, std::is_signed_v<B>);
  }

 private:
  SoftwareTiles tiles_;
};

#if HOTOPS_VECTOR_BYTES == 64

// In assembly, since GCC's intrinsics do not tell the optimiser what memory they read.
class Amx {
 public:
  static constexpr bool kIsStandIn = false;

  HOTOPS_INLINE explicit Amx(const AmxConfig& config) {
    asm volatile("sttilecfg %0" : "=m"(previous_));
    asm volatile("ldtilecfg %0" : : "m"(config));
  }
  Amx(const Amx&) = delete;

  // Some libraries configure a thread once and rely on it ever after. Otherwise the tiles are
  // released, so that the kernel need not save them and the core may sleep deeply.
  HOTOPS_INLINE ~Amx() {
    if (previous_.palette != 0) {
      asm volatile("ldtilecfg %0" : : "m"(previous_));
    } else {
      asm volatile("tilerelease");
    }
  }

  template <int kTile>
  HOTOPS_INLINE void zero(Tmm<kTile>) {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }
  template <int kTile>
  HOTOPS_INLINE void load(Tmm<kTile>, const void* from, int64_t stride) {
    asm volatile("tileloadd (%1,%2,1), %%tmm%c0" : : "i"(kTile), "r"(from), "r"(stride) : "memory");
  }
  template <int kTile>
  HOTOPS_INLINE void load_streaming(Tmm<kTile>, const void* from, int64_t stride) {
    asm volatile("tileloaddt1 (%1,%2,1), %%tmm%c0"
                 :
                 : "i"(kTile), "r"(from), "r"(stride)
                 : "memory");
  }
  template <int kTile>
  HOTOPS_INLINE void store(Tmm<kTile>, void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c0, (%1,%2,1)" : : "i"(kTile), "r"(to), "r"(stride) : "memory");
  }

#define HOTOPS_TILE_DOT(name) \
  asm volatile(name " %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kA), "i"(kB))

  template <int kSums, int kA, int kB>
  HOTOPS_INLINE void dot_bfloat16(Tmm<kSums>, Tmm<kA>, Tmm<kB>) {
    HOTOPS_TILE_DOT("tdpbf16ps");
  }
  template <int kSums, int kA, int kB, class A = int8_t, class B = int8_t>
  HOTOPS_INLINE void dot_bytes(Tmm<kSums>, Tmm<kA>, Tmm<kB>, A = {}, B = {}) {
    if constexpr (std::is_signed_v<A> && std::is_signed_v<B>) {
      HOTOPS_TILE_DOT("tdpbssd");
    } else if constexpr (std::is_signed_v<A>) {
      HOTOPS_TILE_DOT("tdpbsud");
    } else if constexpr (std::is_signed_v<B>) {
      HOTOPS_TILE_DOT("tdpbusd");
    } else {
      HOTOPS_TILE_DOT("tdpbuud");
    }
  }

#undef HOTOPS_TILE_DOT

 private:
  AmxConfig previous_{};
};

#endif

// Calls `visit.operator()<Tiles>()` with the tiles that the process uses. It must have some.
template <class Visit>
HOTOPS_INLINE auto visit_tiles(Visit visit) {
#if HOTOPS_VECTOR_BYTES == 64
  if (!has_features(feature::kAmxStandIn)) return visit.template operator()<Amx>();
#endif
  return visit.template operator()<AmxStandIn>();
}

}  // namespace hotops::cpu::HOTOPS_ISA
