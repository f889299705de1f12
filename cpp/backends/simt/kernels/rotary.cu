#include "backends/simt/kernels/rotary.h"

#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

// Where the cosines of a unit start, for each of its token's positions.
struct Angles {
  const char* first;  // null if any position is outside the cache
  const char* later[2];
  int64_t pair;
};

// Calls `rotate(first, second, angles)` for this thread's units.
template <bool kHasSections, class Rotate>
__device__ __forceinline__ void for_each_unit(const RotaryParams& p, Rotate rotate) {
  const int64_t query_blocks = ceil_div(p.heads[0].units.count, RotaryParams::kThreads);
  const int64_t key_blocks = ceil_div(p.heads[1].units.count, RotaryParams::kThreads);
  for_each_block(query_blocks + key_blocks, [&](int64_t block) {
    const bool is_key = block >= query_blocks;
    const RotaryParams::Heads& heads = p.heads[is_key];
    const int64_t unit =
        (is_key ? block - query_blocks : block) * RotaryParams::kThreads + threadIdx.x;
    if (unit >= heads.units.count) return;
    const Offsets<4> at = heads.units(unit);
    const auto cosines = [&](int number) {
      const int64_t row =
          load_index(p.positions + at[2] + number * p.section_stride, p.position_dtype, 0);
      return row >= 0 && row < p.rows ? p.angles + row * p.row_stride + at[1] : nullptr;
    };
    Angles angles{cosines(0), {}, at[3]};
    if (kHasSections && p.sections) {
      angles.later[0] = cosines(1);
      angles.later[1] = cosines(2);
      if (angles.later[0] == nullptr || angles.later[1] == nullptr) angles.first = nullptr;
    }
    char* const first = heads.features + at[0];
    rotate(first, first + heads.partner, angles);
  });
}

__device__ __forceinline__ float2 turned(float x, float y, float cosine, float sine, bool inverse) {
  if (inverse) sine = -sine;
  return {fmaf(x, cosine, -(y * sine)), fmaf(y, cosine, x * sine)};
}

template <class Angle, int kCount>
__device__ __forceinline__ void load_angles(float (&angles)[kCount], const char* address) {
  constexpr int kWidth = 16 / sizeof(Angle);
#pragma unroll
  for (int first = 0; first < kCount; first += kWidth) {
    const Pack<Angle> pack = Pack<Angle>::load(address + first * sizeof(Angle));
#pragma unroll
    for (int i = 0; i < kWidth; ++i) angles[first + i] = to_float(pack.items[i]);
  }
}

// The cosines or the sines, which lie `offset` bytes on.
template <class Angle, bool kHasSections, int kCount>
__device__ __forceinline__ void load_sections(float (&mixed)[kCount], const RotaryParams& p,
                                              const Angles& angles, int64_t offset) {
  load_angles<Angle>(mixed, angles.first + offset);
  if constexpr (kHasSections) {
#pragma unroll
    for (int number = 0; number < 2; ++number) {
      float own[kCount];
      load_angles<Angle>(own, angles.later[number] + offset);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (p.sections.holds(number, angles.pair + i)) mixed[i] = own[i];
      }
    }
  }
}

template <class T, class Angle, bool kHasSections, bool kIsNeox>
__device__ __forceinline__ void turn_packs(const RotaryParams& p, char* first, char* second,
                                           const Angles& angles) {
  constexpr int kPairs = 16 / sizeof(T);
  Pack<T> packs[2] = {Pack<T>::load(first), Pack<T>::load(second)};
  float cosines[kPairs], sines[kPairs];
  if (angles.first != nullptr) {
    load_sections<Angle, kHasSections>(cosines, p, angles, 0);
    load_sections<Angle, kHasSections>(sines, p, angles, p.sines);
  } else {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) cosines[i] = sines[i] = NAN;
  }
#pragma unroll
  for (int i = 0; i < kPairs; ++i) {
    const int x_at = kIsNeox ? i : 2 * i, y_at = x_at + (kIsNeox ? kPairs : 1);
    T& x = packs[x_at / kPairs].items[x_at % kPairs];
    T& y = packs[y_at / kPairs].items[y_at % kPairs];
    const float2 point = turned(to_float(x), to_float(y), cosines[i], sines[i], p.inverse);
    x = from_float<T>(point.x);
    y = from_float<T>(point.y);
  }
  packs[0].store(first);
  packs[1].store(second);
}

// Sections take twice the registers, so they have kernels of their own.
template <class T, class Angle, bool kHasSections>
__global__ void __launch_bounds__(RotaryParams::kThreads) packed_rotary(const RotaryParams p) {
  for_each_unit<kHasSections>(p, [&](char* first, char* second, const Angles& angles) {
    if (p.is_neox) {
      turn_packs<T, Angle, kHasSections, true>(p, first, second, angles);
    } else {
      turn_packs<T, Angle, kHasSections, false>(p, first, second, angles);
    }
  });
}

__global__ void __launch_bounds__(RotaryParams::kThreads) strided_rotary(const RotaryParams p) {
  for_each_unit<true>(p, [&](char* first, char* second, const Angles& angles) {
    const char* const cosine = p.sections.holds(0, angles.pair)   ? angles.later[0]
                               : p.sections.holds(1, angles.pair) ? angles.later[1]
                                                                  : angles.first;
    const float2 point = angles.first == nullptr
                             ? float2{NAN, NAN}
                             : turned(load_float(first, p.dtype, 0), load_float(second, p.dtype, 0),
                                      load_float(cosine, p.angle_dtype, 0),
                                      load_float(cosine + p.sines, p.angle_dtype, 0), p.inverse);
    store_float(first, p.dtype, 0, point.x);
    store_float(second, p.dtype, 0, point.y);
  });
}

}  // namespace

Kernel<RotaryParams> packed_rotary_kernel(DType dtype, DType angle_dtype, bool has_sections) {
  return visit_device_float(dtype, [&](auto element) {
    using T = decltype(element);
    const auto with_angles = [=](auto angle) {
      return has_sections ? kernel_of(packed_rotary<T, decltype(angle), true>)
                          : kernel_of(packed_rotary<T, decltype(angle), false>);
    };
    return angle_dtype == dtype ? with_angles(T{}) : with_angles(float{});
  });
}

Kernel<RotaryParams> strided_rotary_kernel() { return kernel_of(strided_rotary); }

}  // namespace hotops::simt
