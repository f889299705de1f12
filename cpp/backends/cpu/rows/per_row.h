#pragma once

#include "backends/cpu/rows/convert.h"
#include "backends/cpu/rows/indices.h"
#include "core/schema.h"

namespace hotops::cpu {

// Reads an argument that is a number, or a tensor with a value for each row or one for all. A
// matrix is a list of such vectors.
class PerRow {
 public:
  explicit PerRow(const Operand& tensor)
      : dtype_(tensor.dtype),
        list_stride_(byte_strides(tensor, 2)[0]),
        stride_(byte_strides(tensor, 2)[1]),
        to_double_(is_float(dtype_) ? HOTOPS_FOR_ACTIVE_ISA(converter)(DType::kFloat64, dtype_)
                                    : nullptr),
        varies_(tensor.shape.count() > 1) {}

  bool varies() const { return varies_; }

  const void* vector(const void* matrix, int64_t which) const {
    return static_cast<const std::byte*>(matrix) + which * list_stride_;
  }

  // These give `otherwise` for an absent tensor.
  int64_t integer(const void* data, int64_t row, int64_t otherwise = 0) const {
    return data ? read_index(element(data, row), dtype_) : otherwise;
  }
  double real(const void* data, int64_t row, double otherwise = 0) const {
    if (data) to_double_(&otherwise, DType::kFloat64, element(data, row), dtype_, 1);
    return otherwise;
  }

  int64_t integer(const TensorOrNumber& given, int64_t row) const {
    return integer(given.data, row, given.number.integer);
  }
  double real(const TensorOrNumber& given, int64_t row, double otherwise = 0) const {
    return real(given.data, row, given.number ? given.number.real : otherwise);
  }

 private:
  const void* element(const void* data, int64_t row) const {
    return static_cast<const std::byte*>(data) + row * stride_;
  }

  DType dtype_;
  int64_t list_stride_, stride_;
  Converter to_double_;
  bool varies_;
};

}  // namespace hotops::cpu
