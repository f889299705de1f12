#include "backends/simt/reduction/kernel.h"

#include "backends/simt/device/team.cuh"
#include "backends/simt/elementwise/functions.cuh"
#include "formulas.h"

namespace hotops::simt {
namespace {

template <int kFormula>
__device__ __forceinline__ float term(float x) {
  if constexpr (kFormula != kNoFormula) x = functions::compute<kFormula>(x, x, x, x);
  return x;
}

// This thread's part of the tile at `start`.
template <int kFormula, class T>
__device__ inline float sum_tile(const ReductionParams& p, const Team& team, const T* row,
                                 int64_t start, int64_t end) {
  float sum = 0;
  if (p.terms.inner_rank > 0) {
    end = lesser(end, start + Tile<T>::size(team.width));
    for (int64_t index = start + team.lane; index < end; index += team.width) {
      sum += term<kFormula>(to_float(row[p.terms(index)[0]]));
    }
    return sum;
  }
  const Window window = Tile<T>::window(start, end, team.lane, team.width);
  Tile<T> x(0);
  x.load(row, p.terms.outermost_strides[0], window);
  Tile<T>::each(window, [&](int pack, int item) {
    if (item < window.items_in(pack)) sum += term<kFormula>(x(pack, item));
  });
  return sum;
}

template <int kFormula, class T>
__global__ void __launch_bounds__(kMaxReductionThreads) sum_pieces(const ReductionParams p) {
  const int64_t pieces = p.pieces.value, blocks = p.teams.blocks_for(p.rows.count) * pieces;
  for (int64_t block = blockIdx.x; block < blocks; block += gridDim.x) {
    const int64_t group = p.pieces.quotient(block), piece = block - group * pieces;
    const Team team(p.teams, group, p.rows.count);
    const Offsets<2> at = p.rows(team.row);
    const int64_t begin = piece * p.piece_length;
    const int64_t end = team.has_row ? lesser(begin + p.piece_length, p.terms.count) : 0;
    float total = 0;
    for (int64_t start = begin; start < end; start += Tile<T>::size(team.width)) {
      total += sum_tile<kFormula>(p, team, static_cast<const T*>(p.input) + at[0], start, end);
    }
    total = team.combine<kMaxReductionThreads>(total, Sum{});
    if (team.has_row && team.lane == 0) {
      store_float(p.out, p.out_dtype, at[1] + piece, total / p.divisor);
    }
  }
}

template <int kFormula>
Kernel<ReductionParams> kernel_for(DType dtype) {
  return visit_device_float(
      dtype, [](auto type) { return kernel_of(sum_pieces<kFormula, decltype(type)>); });
}

}  // namespace

Kernel<ReductionParams> reduction_kernel(int formula, DType dtype) {
  if (formula == kNoFormula) return kernel_of(sum_pieces<kNoFormula, float>);
  return ops::visit_index<Kernel<ReductionParams>, ops::kFirstReduction, ops::kFormulaCount>(
      formula, [=](auto index) { return kernel_for<decltype(index)::value>(dtype); });
}

}  // namespace hotops::simt
