#pragma once

#include "backends/cpu/quantized/rounding.h"

namespace hotops::cpu::HOTOPS_ISA {

// A tile is this many rows, against a panel of this many vectors of columns.
constexpr int kTileRows = 4;
constexpr int kPanelVectors = kHasManyRegisters && !kIsAvx512 ? 4 : 2;
constexpr int kPanelColumns = kPanelVectors * kColumns;

// Some rounded rows, from one of their pieces on.
struct RoundedRows {
  const std::byte* first;
  int64_t stride, count;
};

// The inner loops for one format. All of them add up the pieces of an output in the same way.
struct QuantizedKernels {
  void (*round_row)(std::byte* rounded, const float* values, int64_t pieces, int zero_code);
  // Stores the products of one row with `vectors` vectors of columns, straight from their blocks.
  void (*multiply_row)(float* sums, const std::byte* rounded, Columns columns, int64_t blocks,
                       int64_t vectors);
  // Unpacks some blocks of the columns of a panel.
  void (*unpack_panel)(std::byte* panel, Columns columns, int64_t blocks);
  // Adds the products of rows with those to `sums`, which has kPanelColumns for each row.
  void (*add_panel)(float* sums, RoundedRows rows, const std::byte* panel, int64_t pieces);

  int zero_code;
  int parts;  // of the dot product
  int rounded_piece_bytes, panel_piece_bytes;
};

const QuantizedKernels& quantized_kernels(BlockFormat format, bool has_byte_dot_product);

}  // namespace hotops::cpu::HOTOPS_ISA
