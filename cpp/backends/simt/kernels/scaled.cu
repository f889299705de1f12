#include "backends/simt/kernels/scaled.h"

#include "backends/simt/layout/strided.cuh"
#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

__global__ void __launch_bounds__(kUnitThreads) scale_sums(const ScaleParams p) {
  for_each_block(blocks_for_units(p.count), [&](int64_t block) {
    const int64_t end = lesser((block + 1) * kUnitsPerBlock, p.count);
    for (int64_t i = block * kUnitsPerBlock + threadIdx.x; i < end; i += kUnitThreads) {
      const int64_t row = p.columns.quotient(i), column = i - row * p.columns.value;
      const float scaled = p.sums[i] * load_float(p.column_scales, 0, column);
      const float term = p.bias.data ? load_float(p.bias, 0, column) : -0.0f;
      store_float(p.out, row, column, fmaf(load_float(p.row_scales, row, 0), scaled, term));
    }
  });
}

using P = ListedParams;

__device__ inline int64_t place_in(const P::Stack& stack, int64_t index, int64_t row,
                                   int64_t column) {
  return index * stack.stride + offset_in(stack.matrix, row, column);
}

__device__ inline float weight_at(const P& p, int64_t expert, int64_t row, int64_t term) {
  const auto field = [&](const P::Stack& stack, int64_t i, int64_t j, int64_t place) {
    const uint8_t byte =
        static_cast<const uint8_t*>(stack.matrix.data)[place_in(stack, expert, i, j)];
    return p.bits == 8 ? int{byte} : byte >> (4 * (place & 1)) & 15;
  };
  const int halves = p.bits == 4;
  const int64_t group = p.group_length.quotient(term);
  const int zero =
      p.zeros.matrix.data ? field(p.zeros, row >> halves, group, row) : 1 << (p.bits - 1);
  const float scale = load_float(p.scales.matrix.data, p.scales.matrix.dtype,
                                 place_in(p.scales, expert, row, group));
  return static_cast<float>(field(p.codes, row, term >> halves, term) - zero) * scale;
}

__global__ void __launch_bounds__(P::kThreads) multiply_listed(const P p) {
  constexpr int kRowsAtOnce = P::kThreads / P::kColumns, kOwnRows = P::kRows / kRowsAtOnce;
  constexpr int kLinesAtOnce = P::kThreads / P::kDepth;
  __shared__ int64_t choices[P::kRows], owner;
  __shared__ float inputs[P::kRows][P::kDepth], weights[P::kColumns][P::kDepth + 1];
  const int thread = threadIdx.x, own_column = thread % P::kColumns, own_row = thread / P::kColumns;
  const int depth = thread % P::kDepth, first_line = thread / P::kDepth;
  for_each_block(p.tasks, [&](int64_t task) {
    const int64_t tile = p.column_tiles.quotient(task), block = p.row_tiles.quotient(tile);
    const int64_t first_column = (task - tile * p.column_tiles.value) * P::kColumns;
    const int64_t skipped = (tile - block * p.row_tiles.value) * P::kRows;
    __syncthreads();  // the last task is still being read
    if (thread < P::kRows) {
      const int64_t place = block * p.block_size + skipped + thread;
      const bool is_listed =
          skipped + thread < p.block_size && place < lesser(load_index(p.total, 0, 0), p.longest);
      const int64_t choice = is_listed ? load_index(p.choices, 0, place) : -1;
      choices[thread] = choice < p.count ? choice : -1;
      if (thread == 0) owner = is_listed ? load_index(p.owners, 0, block) : -1;
    }
    __syncthreads();
    const int64_t expert = owner;
    bool has_rows = false;
    for (const int64_t choice : choices) has_rows = has_rows || choice >= 0;
    if (!has_rows || expert < 0 || expert >= p.experts) return;

    float sums[kOwnRows] = {};
    for (int64_t start = 0; start < p.k; start += P::kDepth) {
      const int64_t term = start + depth;
      for (int line = first_line; line < P::kRows; line += kLinesAtOnce) {
        const bool is_there = term < p.k && choices[line] >= 0;
        inputs[line][depth] =
            is_there ? load_float(p.input, p.top_k.quotient(choices[line]), term) : 0;
      }
#pragma unroll 2
      for (int line = first_line; line < P::kColumns; line += kLinesAtOnce) {
        const bool is_there = term < p.k && first_column + line < p.n;
        weights[line][depth] = is_there ? weight_at(p, expert, first_column + line, term) : 0;
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kOwnRows; ++i) {
        const int row = own_row + i * kRowsAtOnce;
        if (choices[row] < 0) continue;
        float run = 0;
#pragma unroll 16
        for (int j = 0; j < P::kDepth; ++j) run = fmaf(inputs[row][j], weights[own_column][j], run);
        sums[i] += run;
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const int64_t choice = choices[own_row + i * kRowsAtOnce], column = first_column + own_column;
      if (choice < 0 || column >= p.n) continue;
      const int64_t token = p.top_k.quotient(choice), j = choice - token * p.top_k.value;
      const float factor = p.factors.data ? load_float(p.factors, token, j) : 1;
      store_float(p.out.matrix.data, p.out.matrix.dtype, place_in(p.out, token, j, column),
                  factor * sums[i]);
    }
  });
}

}  // namespace

Kernel<ScaleParams> scale_kernel() { return kernel_of(scale_sums); }
Kernel<ListedParams> listed_product_kernel() { return kernel_of(multiply_listed); }

}  // namespace hotops::simt
