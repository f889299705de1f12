// Takes a block of the output through the inner loops. One row is multiplied straight from the
// blocks of `b`. More rows share panels, which are unpacked into the first-level cache.

#include "backends/cpu/product/finish.h"
#include "backends/cpu/product/pack.h"
#include "backends/cpu/quantized/kernels.h"
#include "backends/cpu/quantized/plan.h"

namespace hotops::cpu::HOTOPS_ISA {

using quantized::QuantizedPlan;

namespace {

constexpr int64_t kMostRows = 256;
constexpr int64_t kPanelBytes = 20 << 10;
constexpr int64_t kSumsBytes = kMostRows * kPanelColumns * sizeof(float);
constexpr int64_t kColumnsOfOneRow = 512;

// A thread's scratch holds the sums, a panel, and either a row of `a` or a panel's blocks.
constexpr int64_t kSpareOffset = kSumsBytes + kPanelBytes;

const QuantizedKernels& kernels_of(const QuantizedPlan& plan) {
  return *static_cast<const QuantizedKernels*>(plan.inner_loops);
}

void round_rows(const QuantizedPlan& plan, const Block& block, std::byte* rounded,
                std::byte* scratch) {
  const QuantizedKernels& kernels = kernels_of(plan);
  const bool is_plain = plan.a.dtype == DType::kFloat32 && has_dense_rows(plan.a);
  float* const spare = as<float>(scratch + kSpareOffset);
  for (int64_t row = 0; row < block.rows; ++row, rounded += plan.rounded_row_bytes) {
    const std::byte* const values = element_at(block.a, plan.a, row, 0);
    if (!is_plain) pack_a(spare, 0, {values, plan.a, 1, plan.k});
    kernels.round_row(rounded, is_plain ? as<float>(values) : spare, plan.k / kPieceLength,
                      kernels.zero_code);
  }
}

// The inner loops take `wanted` columns of dense bytes. Fewer, or strided ones, are copied.
Columns dense_columns(const QuantizedPlan& plan, const std::byte* first, int64_t count,
                      int64_t wanted, std::byte* scratch) {
  const int64_t step = plan.b.row_stride, bytes = plan.row_bytes;
  if (count == wanted && step == 1) return {first, plan.b.column_stride};
  std::byte* const spare = scratch + kSpareOffset;
  for (int64_t column = 0; column < count; ++column) {
    const std::byte* const from = first + column * plan.b.column_stride;
    std::byte* const to = spare + column * bytes;
    if (step == 1) {
      __builtin_memcpy(to, from, bytes);
    } else {
      for (int64_t i = 0; i < bytes; ++i) to[i] = from[i * step];
    }
  }
  __builtin_memset(spare + count * bytes, 0, (wanted - count) * bytes);
  return {spare, bytes};
}

// Infinities were left out of the integer sums.
template <int kParts>
[[gnu::cold]] void add_infinities(const QuantizedPlan& plan, float* sums, const std::byte* rounded,
                                  Columns columns, int64_t count) {
  const int length = block_length(plan.format), bytes = block_bytes(plan.format);
  for (int64_t i = 0; i < plan.k; ++i) {
    const auto& piece = as<RoundedPiece<kParts>>(rounded)[i / kPieceLength];
    const int sign = piece.scale == 0 ? piece.code(i % kPieceLength) : 0;
    for (int64_t column = 0; sign != 0 && column < count; ++column) {
      if (sums[column] != sums[column]) continue;
      const std::byte* const block = columns.first + column * columns.stride + i / length * bytes;
      sums[column] +=
          sign * __builtin_inff() * value_at(plan.format, as<uint8_t>(block), i % length);
    }
  }
}

HOTOPS_INLINE void complete_row(const QuantizedPlan& plan, float* sums, const std::byte* rounded,
                                Columns columns, int64_t count) {
  if (!as<RowEnd>(rounded + plan.rounded_row_bytes)[-1].has_infinity) return;
  (kernels_of(plan).parts == 1 ? add_infinities<1> : add_infinities<2>)(plan, sums, rounded,
                                                                        columns, count);
}

void multiply_one_row(const QuantizedPlan& plan, const Block& block, const std::byte* rounded,
                      std::byte* scratch) {
  float* const sums = as<float>(scratch);
  const int64_t most = plan.b.row_stride == 1 ? kColumnsOfOneRow : kColumns;
  for (int64_t first = 0, count = 0; first < block.columns; first += count) {
    count = lesser(most, block.columns - first);
    if (count > kColumns) count -= count % kColumns;
    const int64_t vectors = ceil_div(count, kColumns);
    const Columns columns = dense_columns(plan, element_at(block.b, plan.b, 0, first), count,
                                          vectors * kColumns, scratch);
    kernels_of(plan).multiply_row(sums, rounded, columns, plan.blocks, vectors);
    complete_row(plan, sums, rounded, columns, count);
    finish(plan, block, Sums<float>{sums, 0, 0, first, 1, count});
  }
}

void multiply(const QuantizedPlan& plan, const Block& block, const std::byte* rounded,
              std::byte* scratch) {
  if (block.rows == 1) return multiply_one_row(plan, block, rounded, scratch);
  const QuantizedKernels& kernels = kernels_of(plan);
  const int64_t pieces = block_length(plan.format) / kPieceLength, bytes = block_bytes(plan.format);
  float* const sums = as<float>(scratch);
  std::byte* const panel = scratch + kSumsBytes;
  for (int64_t first = 0; first < block.columns; first += kPanelColumns) {
    const int64_t count = lesser(kPanelColumns, block.columns - first);
    const Columns columns =
        dense_columns(plan, element_at(block.b, plan.b, 0, first), count, kPanelColumns, scratch);
    __builtin_memset(sums, 0, block.rows * kPanelColumns * sizeof(float));
    for (int64_t done = 0; done < plan.blocks; done += plan.depth) {
      const int64_t depth = lesser(plan.depth, plan.blocks - done);
      kernels.unpack_panel(panel, {columns.first + done * bytes, columns.stride}, depth);
      const RoundedRows rows{rounded + done * pieces * kernels.rounded_piece_bytes,
                             plan.rounded_row_bytes, block.rows};
      kernels.add_panel(sums, rows, panel, depth * pieces);
    }
    for (int64_t row = 0; row < block.rows; ++row) {
      complete_row(plan, sums + row * kPanelColumns, rounded + row * plan.rounded_row_bytes,
                   columns, count);
    }
    finish(plan, block, Sums<float>{sums, kPanelColumns, 0, first, block.rows, count});
  }
}

}  // namespace

void choose_quantized_kernels(QuantizedPlan& plan, bool has_byte_dot_product) {
  const QuantizedKernels& kernels = quantized_kernels(plan.format, has_byte_dot_product);
  const int64_t pieces = plan.k / kPieceLength;
  const int64_t most_depth =
      kPanelBytes / kernels.panel_piece_bytes / (block_length(plan.format) / kPieceLength);
  plan.name =
      has_byte_dot_product ? HOTOPS_KERNEL_NAME("fused_bytes") : HOTOPS_KERNEL_NAME("bytes");
  plan.round_rows = round_rows;
  plan.multiply = multiply;
  plan.inner_loops = &kernels;
  plan.depth = ceil_div(plan.blocks, ceil_div(plan.blocks, most_depth));
  plan.most_rows = kMostRows;
  plan.column_grain = kPanelColumns;
  plan.rounded_row_bytes = pieces * kernels.rounded_piece_bytes + sizeof(RowEnd);
  plan.scratch_bytes =
      kSpareOffset + greater(plan.k * sizeof(float), kPanelColumns * plan.row_bytes);
  plan.rounding_nanoseconds = 6.0f * pieces;
  plan.column_nanoseconds = 0.04f * plan.row_bytes;
  plan.output_nanoseconds = (6.0f / kVectorBytes) * kernels.parts * pieces;
}

}  // namespace hotops::cpu::HOTOPS_ISA
