// A few rows by packed blocks, in plain arithmetic. A thread reads a piece of two rows of the
// weight from each record, so that 32 consecutive ones read the record whole.

#include "backends/simt/packed/pieces.cuh"
#include "backends/simt/quantized/finish.cuh"
#include "backends/simt/quantized/pieces.cuh"

namespace hotops::simt::quantized {
namespace {

using packed::kLanes;
using packed::kPanelRows;
using packed::kRecordPieces;

constexpr int kGroups = kPackedRowsColumns / kPanelRows;

// Adds the first half of each piece, for the inputs from `first` on.
template <bool kIsFloat8, int kRows>
__device__ __forceinline__ void add_half(const ProductParams& p,
                                         const packed::Pieces<kGroups>& pieces,
                                         const char* const (&inputs)[kRows], int64_t first,
                                         float (&sums)[kRows][kGroups]) {
#pragma unroll
  for (int octet = 0; octet < packed::kHalfPiece / kOctet; ++octet) {
    Octet terms[kRows];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      terms[row] = load_octet(inputs[row], p.dtype, first + octet * kOctet);
    }
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i) {
      const int word = i / kGroups, group = i % kGroups;
      const Pack<float> weights = pieces.values<kIsFloat8>(group, 2 * octet + word);
#pragma unroll
      for (int j = 0; j < 4 * kRows; ++j) {
        float& sum = sums[j % kRows][group];
        sum = fmaf(terms[j % kRows].items[4 * word + j / kRows], weights.items[j / kRows], sum);
      }
    }
  }
}

template <int kRows>
__device__ __forceinline__ void add_records(const ProductParams& p, const Task& task,
                                            int64_t first_column, int depth,
                                            float (&sums)[kRows][kGroups]) {
  const int lane = threadIdx.x % kLanes, piece = lane % kRecordPieces;
  const char *inputs[kRows], *records[kGroups];
  packed::Places places[kGroups];
#pragma unroll
  for (int row = 0; row < kRows; ++row) inputs[row] = task.input(p, row);
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    const int64_t row =
        lesser(start_of_group(p, first_column, group) + lane / kRecordPieces, p.n - 1);
    records[group] = task.matrix(p) + p.panels.record_at(row, depth);
    places[group] = packed::Places::of(p.panels.format, row & (kPanelRows - 1), piece);
  }
#pragma unroll 1
  for (int64_t index = depth * kRecordPieces + piece; index < p.panels.pieces;
       index += kRecordPieces << p.deep_log2) {
    packed::Pieces<kGroups> pieces(p.panels.format, records, places);
#pragma unroll 1
    for (int half = 0; half < 2; ++half, pieces.drop_half()) {
      const int64_t first = (2 * index + half) * packed::kHalfPiece;
      p.panels.format.codes == ops::CodeKind::kFloat8
          ? add_half<true>(p, pieces, inputs, first, sums)
          : add_half<false>(p, pieces, inputs, first, sums);
    }
#pragma unroll
    for (const char*& record : records) record += p.panels.format.record_bytes << p.deep_log2;
  }
}

template <int kRows>
__global__ void __launch_bounds__(kPackedRowsThreads, kRows == 1 ? 3 : 2)
    multiply_packed_rows(const ProductParams p) {
  alignas(kPackBytes) __shared__ float partial[kRows][kGroups][kPackedRowsThreads];
  const int thread = threadIdx.x, crew = thread / kLanes;
  const int crew_columns = columns_for(p, kPackedRowsColumns);
  const int columns = crew_columns << p.across_log2;
  for_each_task<kPackedRowsThreads>(p, [&](const Task& task) {
    const int64_t first_column = task.column_tile * columns;
    const int64_t own_column = first_column + (crew & ((1 << p.across_log2) - 1)) * crew_columns;
    float sums[kRows][kGroups] = {};
    if (own_column < p.columns && task.rows.expert >= 0) {
      add_records(p, task, own_column, crew >> p.across_log2, sums);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRows * kGroups; ++i) {
      partial[i / kGroups][i % kGroups][thread] = sums[i / kGroups][i % kGroups];
    }
    __syncthreads();

    for (int i = thread; i < task.rows.count * columns; i += kPackedRowsThreads) {
      const int line = i / columns, place = i % columns, within = place % crew_columns;
      if (first_column + place >= p.columns) continue;
      const auto total_of = [&](int group) {
        float total = 0;
        for (int at = place / crew_columns * kLanes + within % kPanelRows * kRecordPieces;
             at < kPackedRowsThreads; at += kLanes << p.across_log2) {
          const auto four = Pack<float>::load(&partial[line][group][at]);
          total += (four.items[0] + four.items[1]) + (four.items[2] + four.items[3]);
        }
        return total;
      };
      float sum[] = {total_of(within / kPanelRows)};
      float partner[] = {p.gate == ops::Gate::kNone ? 0 : total_of(1)};
      const int64_t at = finish(p, task, line, first_column + place, sum, partner);
      store_float(p.out, p.out_dtype, at, sum[0]);
    }
  });
}

}  // namespace

Kernel<ProductParams> packed_rows_kernel(int tile_rows) {
  return kernel_of(tile_rows == 1 ? multiply_packed_rows<1> : multiply_packed_rows<kFewRows>);
}

}  // namespace hotops::simt::quantized
