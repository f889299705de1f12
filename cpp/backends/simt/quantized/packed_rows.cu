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
using Sums = float[kFewRows][kGroups];

__device__ __forceinline__ void add_piece(const ProductParams& p, const Task& task,
                                          packed::Pieces<kGroups>& pieces,
                                          const char* const (&inputs)[kFewRows], int64_t first,
                                          Sums& sums) {
#pragma unroll 1
  for (int half = 0; half < 2; ++half) {
    Pack<float> weights[kGroups][4];
    const auto dequantize = [&](auto is_float8) {
#pragma unroll
      for (int i = 0; i < kGroups * 4; ++i) {
        weights[i / 4][i % 4] = pieces.template values<decltype(is_float8)::value>(i / 4, i % 4);
      }
    };
    p.panels.format.codes == ops::CodeKind::kFloat8 ? dequantize(std::true_type{})
                                                    : dequantize(std::false_type{});
    pieces.drop_half();
#pragma unroll
    for (int row = 0; row < kFewRows; ++row) {
      if (row >= task.rows.count) break;
      const PieceValues input = load_piece(inputs[row], p.dtype, 2 * first + half, kOctet);
#pragma unroll
      for (int i = 0; i < packed::kHalfPiece; ++i) {
#pragma unroll
        for (int group = 0; group < kGroups; ++group) {
          sums[row][group] = fmaf(input.octets[i / kOctet].items[i % kOctet],
                                  weights[group][i / 4].items[i % 4], sums[row][group]);
        }
      }
    }
  }
}

__device__ __forceinline__ void add_records(const ProductParams& p, const Task& task,
                                            int64_t first_column, int depth, Sums& sums) {
  const int lane = threadIdx.x % kLanes, piece = lane % kRecordPieces;
  const char *inputs[kFewRows], *records[kGroups];
  packed::Places places[kGroups];
#pragma unroll
  for (int row = 0; row < kFewRows; ++row) inputs[row] = task.input(p, row);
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
    add_piece(p, task, pieces, inputs, index, sums);
#pragma unroll
    for (const char*& record : records) record += p.panels.format.record_bytes << p.deep_log2;
  }
}

__global__ void __launch_bounds__(kPackedRowsThreads) multiply_packed_rows(const ProductParams p) {
  alignas(kPackBytes) __shared__ float partial[kFewRows][kGroups][kPackedRowsThreads];
  const int thread = threadIdx.x, crew = thread / kLanes;
  const int crew_columns = columns_for(p, kPackedRowsColumns);
  const int columns = crew_columns << p.across_log2;
  for_each_task<kPackedRowsThreads>(p, [&](const Task& task) {
    const int64_t first_column = task.column_tile * columns;
    const int64_t own_column = first_column + (crew & ((1 << p.across_log2) - 1)) * crew_columns;
    Sums sums = {};
    if (own_column < p.columns && task.rows.expert >= 0) {
      add_records(p, task, own_column, crew >> p.across_log2, sums);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kFewRows * kGroups; ++i) {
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

Kernel<ProductParams> packed_rows_kernel() { return kernel_of(multiply_packed_rows); }

}  // namespace hotops::simt::quantized
