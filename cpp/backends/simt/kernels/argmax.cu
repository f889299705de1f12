#include "backends/simt/kernels/argmax.h"

#include "backends/simt/device/ordering.cuh"
#include "backends/simt/device/team.cuh"

namespace hotops::simt {
namespace {

// It can win only where all elements are as low as can be, and then index 0 is right.
__device__ inline Candidate nobody() { return {0, 0}; }

struct Winner {
  __device__ Candidate operator()(Candidate a, Candidate b) const {
    return a.level > b.level || (a.level == b.level && a.index < b.index) ? a : b;
  }
};

// For straight rows of floats.
template <class T>
struct TileSearch {
  __device__ static Candidate run(const ArgmaxParams& p, const Team& team, int64_t row,
                                  int64_t begin, int64_t end) {
    float peak = -INFINITY;
    int64_t index = 0;
    for (int64_t start = begin; start < end; start += Tile<T>::size(team.width)) {
      const Window window = Tile<T>::window(start, end, team.lane, team.width);
      Tile<T> x(-INFINITY);
      x.load(static_cast<const T*>(p.input) + row, p.elements.outermost_strides[0], window);
      int found = -1;
      Tile<T>::each(window, [&](int pack, int item) {
        if (x(pack, item) <= peak || peak != peak) return;
        peak = x(pack, item);
        found = pack * window.step + item;
      });
      if (found >= 0) index = window.first + found;
    }
    return {level_of(__float_as_uint(peak), 0x80000000u, 0x7f800000u), index};
  }
};

// For any row.
struct ElementSearch {
  __device__ static Candidate run(const ArgmaxParams& p, const Team& team, int64_t row,
                                  int64_t begin, int64_t end) {
    const uint64_t sign = p.sign_bit, infinity = p.infinity_bits;
    Candidate best = nobody();
#pragma unroll 2
    for (int64_t index = begin + team.lane; index < end; index += team.width) {
      const int64_t at = row + p.elements(index)[0];
      const uint64_t bits = p.element_bytes == 1   ? static_cast<const uint8_t*>(p.input)[at]
                            : p.element_bytes == 2 ? static_cast<const uint16_t*>(p.input)[at]
                            : p.element_bytes == 4 ? static_cast<const uint32_t*>(p.input)[at]
                                                   : static_cast<const uint64_t*>(p.input)[at];
      if (const uint64_t level = level_of(bits, sign, infinity); level > best.level) {
        best = {level, index};
      }
    }
    return best;
  }
};

template <class Search>
__global__ void __launch_bounds__(kMaxArgmaxThreads) search(const ArgmaxParams p) {
  const int64_t pieces = p.pieces.value, blocks = p.teams.blocks_for(p.rows.count) * pieces;
  for (int64_t block = blockIdx.x; block < blocks; block += gridDim.x) {
    const int64_t group = p.pieces.quotient(block), piece = block - group * pieces;
    const Team team(p.teams, group, p.rows.count);
    const Offsets<2> at = p.rows(team.row);
    const int64_t begin = piece * p.piece_length;
    const int64_t end = team.has_row ? lesser(begin + p.piece_length, p.elements.count) : 0;
    const Candidate best =
        team.combine<kMaxArgmaxThreads>(Search::run(p, team, at[0], begin, end), Winner{});
    if (!team.has_row || team.lane != 0) continue;
    if (pieces == 1) {
      store_index(p.out, p.out_dtype, at[1], best.index);
    } else {
      p.candidates[team.row * pieces + piece] = best;
    }
  }
}

__global__ void __launch_bounds__(kMaxArgmaxThreads) pick(const ArgmaxParams p) {
  const int64_t pieces = p.pieces.value;
  for (int64_t block = blockIdx.x; block < p.teams.blocks_for(p.rows.count); block += gridDim.x) {
    const Team team(p.teams, block, p.rows.count);
    Candidate best = nobody();
    for (int64_t piece = team.lane; piece < pieces; piece += team.width) {
      best = Winner{}(best, p.candidates[team.row * pieces + piece]);
    }
    best = team.combine<kMaxArgmaxThreads>(best, Winner{});
    if (team.has_row && team.lane == 0) {
      store_index(p.out, p.out_dtype, p.rows(team.row)[1], best.index);
    }
  }
}

}  // namespace

Kernel<ArgmaxParams> argmax_search_kernel(DType dtype, bool is_straight) {
  if (!is_straight || accumulation_dtype(dtype) != DType::kFloat32) {
    return kernel_of(search<ElementSearch>);
  }
  return visit_device_float(
      dtype, [](auto type) { return kernel_of(search<TileSearch<decltype(type)>>); });
}

Kernel<ArgmaxParams> argmax_pick_kernel() { return kernel_of(pick); }

}  // namespace hotops::simt
