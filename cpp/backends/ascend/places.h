#pragma once

#include <optional>

#include "backends/ascend/arguments.h"
#include "core/operand.h"

namespace hotops::ascend {

// Whether it is there, has elements, and is row-major.
bool is_dense(const Operand& tensor);

inline Place dense_place(DType dtype, const Shape& shape, int address) {
  return {{dtype, shape, row_major_strides(shape)}, address};
}

// A matrix with a row for each index of the first `leading` axes, if its rows are dense, evenly
// spaced and in order.
std::optional<library::Tensor> as_matrix(const Operand& tensor, int leading);

}  // namespace hotops::ascend
