#pragma once

// What a product does with its sums: out = gate(sums + c) + residual, rounded once.

#include "backends/cpu/product/plan.h"
#include "ops/product.h"

namespace hotops::cpu::product {

// Each operand may have any strides. They are all float64, or each is any of the other floats.
struct Epilogue {
  Matrix c, residual, out;
  ops::Gate gate;
  int64_t c_half_bytes;  // from an element of `c` to the one of the gate's second half
};

// Where a rectangle of the output starts in each operand. Absent ones are null.
struct Corner {
  const std::byte* c;
  const std::byte* residual;
  std::byte* out;
};

// The sums of such a rectangle, in float32, or in float64 for such an output. Each row has room to
// the end of a whole vector. The epilogue works in them, and leaves garbage.
struct RawSums {
  std::byte* first;
  std::byte* second_half;  // read only with a gate
  int64_t stride;          // in bytes
  int64_t rows, columns;
};

static constexpr Matrix in_bytes(const ops::MatrixStack& stack) {
  const int64_t size = size_of(stack.dtype);
  return {stack.row_stride * size, stack.column_stride * size, stack.dtype};
}

static constexpr Epilogue epilogue_of(const ops::Product& product) {
  return {in_bytes(product.c), in_bytes(product.residual), in_bytes(product.out), product.gate,
          product.n * in_bytes(product.c).column_stride};
}

static constexpr Corner moved(Corner corner, const Epilogue& epilogue, int64_t row,
                              int64_t column) {
  if (corner.c != nullptr) corner.c = element_at(corner.c, epilogue.c, row, column);
  if (corner.residual != nullptr) {
    corner.residual = element_at(corner.residual, epilogue.residual, row, column);
  }
  corner.out = element_at(corner.out, epilogue.out, row, column);
  return corner;
}

}  // namespace hotops::cpu::product

namespace hotops::cpu {

// The residual may be the output itself.
HOTOPS_DECLARE_PER_ISA(void apply_epilogue(const product::Epilogue&, const product::Corner&,
                                           const product::RawSums&))

}  // namespace hotops::cpu
