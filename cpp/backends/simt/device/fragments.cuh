#pragma once

// Products of 16-bit tiles, in the layout of NVIDIA's tensor cores. A crew of 32 consecutive
// threads, whatever the size of a warp, holds sums in fragments of 16 x 8, four to a thread.
// A pitch counts elements. An odd multiple of 8 puts eight consecutive lines in different banks.

#include "backends/simt/device/pairs.cuh"

namespace hotops::simt {

constexpr int kCrew = 32;

__device__ __forceinline__ int crew_lane() { return threadIdx.x % kCrew; }
__device__ __forceinline__ int fragment_row(int item) { return crew_lane() / 4 + item / 2 * 8; }
__device__ __forceinline__ int fragment_column(int item) { return crew_lane() % 4 * 2 + item % 2; }

#if HOTOPS_HAS_TENSOR_CORES

// The operands of `ptx::mma`, from 16 x 16 elements in shared memory.

// A line for each row.
__device__ __forceinline__ void load_left(uint32_t (&a)[4], const uint16_t* tile, int pitch) {
  ptx::ldmatrix_x4(a, tile + crew_lane() % 16 * pitch + crew_lane() / 16 * 8);
}

// A line for each column. The first two words are for columns 0 to 7.
__device__ __forceinline__ void load_right(uint32_t (&b)[4], const uint16_t* tile, int pitch) {
  const int lane = crew_lane();
  ptx::ldmatrix_x4(b, tile + (lane / 16 * 8 + lane % 8) * pitch + lane / 8 % 2 * 8);
}

// The same from a line for each term.
__device__ __forceinline__ void load_right_by_term(uint32_t (&b)[4], const uint16_t* tile,
                                                   int pitch) {
  ptx::ldmatrix_x4_trans(b, tile + crew_lane() % 16 * pitch + crew_lane() / 16 * 8);
}

// Adds 16 terms to the sums. In shared memory, `left` has a line for each row, and `right` one for
// each column. The whole crew calls it together.
template <class T, int kBands, int kAcross>
__device__ __forceinline__ void multiply_shared(float (&sums)[kBands][kAcross][4],
                                                const uint16_t* left, int left_pitch,
                                                const uint16_t* right, int right_pitch) {
  static_assert(kAcross % 2 == 0);
  uint32_t a[kBands][4];
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    load_left(a[band], left + band * 16 * left_pitch, left_pitch);
  }
#pragma unroll
  for (int across = 0; across < kAcross; across += 2) {
    uint32_t b[4];
    load_right(b, right + across * 8 * right_pitch, right_pitch);
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      ptx::mma<T>(sums[band][across], a[band], {b[0], b[1]});
      ptx::mma<T>(sums[band][across + 1], a[band], {b[2], b[3]});
    }
  }
}

#endif

}  // namespace hotops::simt
