#pragma once

#include "backends/cpu/product/verbs.h"

namespace hotops::cpu::HOTOPS_ISA {

// Part of an operand, of any dtype and strides.
struct Region {
  const std::byte* first;
  const Matrix& matrix;
  int64_t rows, columns;
};

// These copy a region into dense rows of units, `stride` units apart, and pad each row with zeros
// to whole vectors. They differ in the axis that is k, along which a unit may hold two elements.
void pack_a(float* to, int64_t stride, const Region& from);
void pack_a(double* to, int64_t stride, const Region& from);
HOTOPS_INLINE void pack_b(float* to, int64_t stride, const Region& from) {
  pack_a(to, stride, from);
}
HOTOPS_INLINE void pack_b(double* to, int64_t stride, const Region& from) {
  pack_a(to, stride, from);
}

// As pairs of bfloat16.
void pack_a(uint32_t* to, int64_t stride, const Region& from);
void pack_b(uint32_t* to, int64_t stride, const Region& from);

}  // namespace hotops::cpu::HOTOPS_ISA
