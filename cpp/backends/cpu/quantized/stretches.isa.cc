#include "backends/cpu/quantized/stretches.h"

#include "backends/cpu/product/pack.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

// One row of a group.
struct RoundedRow {
  const std::byte* first;
  int64_t stride;  // of its pieces
  bool has_infinity;
};

HOTOPS_INLINE RoundedRow rounded_row(const Plan& plan, const Task& task, const Rounding& rounding,
                                     int64_t group_rows, int64_t row) {
  const int64_t top = row & -group_rows;
  const int64_t stride = lesser(group_rows, task.rows - top) * rounding.piece_bytes;
  const std::byte* const group = task.prepared + top * plan.prepared_row_bytes;
  return {group + (row - top) * rounding.piece_bytes, stride,
          as<RowEnd>(group + plan.k / kPieceLength * stride)[row - top].has_infinity};
}

template <int kParts>
void add_row_infinities(const Plan& plan, const RoundedRow& row, const std::byte* column,
                        float& sum) {
  const BlockFormat format = plan.form.format;
  const int length = block_length(format), bytes = block_bytes(format);
  for (int64_t first = 0; first < plan.k && sum == sum; first += kPieceLength) {
    const auto& piece = *as<RoundedPiece<kParts>>(row.first + first / kPieceLength * row.stride);
    for (int i = 0; piece.scale == 0 && i < kPieceLength; ++i) {
      if (piece.code(i) == 0) continue;
      const uint8_t* const block = as<uint8_t>(column + first / length * bytes);
      sum += piece.code(i) * __builtin_inff() * value_at(format, block, first % length + i);
    }
  }
}

}  // namespace

void round_group(const Plan& plan, const Rounding& rounding, const std::byte* a, int64_t rows,
                 std::byte* group, std::byte* scratch) {
  const bool is_plain = plan.a.dtype == DType::kFloat32 && has_dense_rows(plan.a);
  const int64_t pieces = plan.k / kPieceLength, stride = rows * rounding.piece_bytes;
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* const values = element_at(a, plan.a, row, 0);
    if (!is_plain) pack_a(as<float>(scratch), 0, {values, plan.a, 1, plan.k});
    as<RowEnd>(group + pieces * stride)[row].has_infinity =
        rounding.round_row(group + row * rounding.piece_bytes, stride,
                           as<float>(is_plain ? values : scratch), pieces, rounding.zero_codes);
  }
}

void multiply_tiles(const Plan& plan, const Task& task, const Stretch& stretch,
                    const TileKernels& tiles, const std::byte* columns, Lookahead ahead) {
  const int64_t piece_bytes = kernels_of(plan).rounding.piece_bytes;
  const int64_t count = ceil_div(task.rows, kTileRows);
  const bool prefetches_once = ahead.bytes <= count * stretch.pieces * kCacheLineBytes;
  const int64_t prefetches = stretch.pieces * (prefetches_once ? 1 : tiles.prefetches);
  BlockTile tile{.rows = nullptr,
                 .columns = columns,
                 .pieces = stretch.pieces,
                 .sums = task.sums + stretch.panel * kPanelColumns * sizeof(float),
                 .sums_stride = task.sums_stride,
                 .is_first = stretch.first == 0,
                 .ahead = ahead.first,
                 .step = ceil_div(ahead.bytes, count * prefetches),
                 .prefetches_once = prefetches_once};
  for (int64_t top = 0; top < task.rows; top += kTileRows) {
    const int64_t height = lesser(kTileRows, task.rows - top);
    tile.rows =
        task.prepared + top * plan.prepared_row_bytes + stretch.first * height * piece_bytes;
    tiles.of_height[height - 1](tile);
    tile.sums += height * task.sums_stride;
    tile.ahead += prefetches * tile.step;
  }
}

void add_infinities(const Plan& plan, const Task& task, const Rounding& rounding, int group_rows,
                    ColumnReader read_column, std::byte* scratch) {
  int64_t first = 0;
  while (first < task.rows && !rounded_row(plan, task, rounding, group_rows, first).has_infinity)
    ++first;
  if (first == task.rows) return;
  for (int64_t column = 0; column < task.columns; ++column) {
    read_column(plan, task, column, scratch);
    for (int64_t i = first; i < task.rows; ++i) {
      const RoundedRow row = rounded_row(plan, task, rounding, group_rows, i);
      if (!row.has_infinity) continue;
      (rounding.parts == 1
           ? add_row_infinities<1>
           : add_row_infinities<2>)(plan, row, scratch,
                                    as<float>(task.sums + i * task.sums_stride)[column]);
    }
  }
}

void prepare_stretches(Plan& plan) {
  const QuantizedKernels& kernels = kernels_of(plan);
  const int64_t pieces = plan.k / kPieceLength;
  const int64_t in_block = block_length(plan.form.format) / kPieceLength;
  const int64_t most_blocks = kExpandedBytes / kernels.expanded_piece_bytes / in_block;
  const int64_t blocks = pieces / in_block;
  plan.prepare_rows = [](const Plan& plan, const std::byte* a, int64_t rows, std::byte* group,
                         std::byte* scratch) {
    round_group(plan, kernels_of(plan).rounding, a, rows, group, scratch);
  };
  plan.prepared_row_bytes = pieces * kernels.rounding.piece_bytes + sizeof(RowEnd);
  plan.scratch_bytes = greater(kExpandedBytes, plan.k * sizeof(float));
  plan.most_rows = 64;
  plan.most_columns = 8 * kPanelColumns;
  plan.depth = ceil_div(blocks, ceil_div(blocks, most_blocks)) * in_block;
  plan.row_nanoseconds = 6.0f * pieces;
  plan.column_nanoseconds = 0.04f * packed::row_bytes_of(plan.form);
  plan.sum_nanoseconds = (6.0f / kVectorBytes) * kernels.rounding.parts * pieces;
}

}  // namespace hotops::cpu::HOTOPS_ISA
