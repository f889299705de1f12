#pragma once

#include "backends/cpu/product/plan.h"
#include "ops/blocks.h"

namespace hotops::cpu::quantized {

// A product whose `b` is blocks: its row stride parts their bytes. The kernels work in pieces of 32
// steps along k. They round each piece of a row of `a` to 8 bits, and multiply integers.
struct QuantizedPlan : product::ProductPlan {
  // Rounds the rows of a block's `a`, into `rounded_row_bytes` each.
  void (*round_rows)(const QuantizedPlan&, const product::Block&, std::byte* rounded,
                     std::byte* scratch);
  // Writes a block's output from those rows. A result does not depend on the block that it is in.
  void (*multiply)(const QuantizedPlan&, const product::Block&, const std::byte* rounded,
                   std::byte* scratch);

  const char* name = "";
  const void* inner_loops;  // of the instruction set's own type

  ops::BlockFormat format;
  int64_t blocks, row_bytes;  // of one column of `b`; `depth` counts blocks too
  int64_t rounded_row_bytes;
  // Rough times on one thread: to round a row, to read a column, and for each output.
  float rounding_nanoseconds, column_nanoseconds, output_nanoseconds;
};

}  // namespace hotops::cpu::quantized

namespace hotops::cpu {

// Fills in the kernels, their tiling and their costs, for a product that has a format and some k.
HOTOPS_DECLARE_PER_ISA(void choose_quantized_kernels(quantized::QuantizedPlan& plan,
                                                     bool has_byte_dot_product))

}  // namespace hotops::cpu
