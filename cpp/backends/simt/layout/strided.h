#pragma once

#include "core/dtype.h"

namespace hotops::simt {

// A small matrix that a kernel reads or writes an element at a time. A vector is its one row.
struct Strided {
  // Only for the host. An absent operand gives null data.
  template <class Operand>
  static Strided of(const Operand& tensor) {
    const int rank = tensor.rank();
    return {nullptr, rank > 1 ? tensor.strides[-2] : 0, rank > 0 ? tensor.strides[-1] : 0,
            tensor.dtype};
  }
  void bind(const void* address) { data = const_cast<void*>(address); }

  void* data;
  int64_t row_stride, column_stride;
  DType dtype;
};

}  // namespace hotops::simt
