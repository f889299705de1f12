#pragma once

#include "backends/cpu/rows/indices.h"

namespace hotops::cpu {

// Writes a matrix of indices with any strides. A vector is its one row.
class IndexTable {
 public:
  explicit IndexTable(const Operand& indices) : dtype_(indices.dtype) {
    const Shape strides = byte_strides(indices, 2);
    row_stride_ = strides[0];
    column_stride_ = strides[1];
  }

  void write(void* data, int64_t row, int64_t column, int64_t index) const {
    write_index(static_cast<std::byte*>(data) + offset_of(row, column), dtype_, index);
  }

 private:
  int64_t offset_of(int64_t row, int64_t column) const {
    return row * row_stride_ + column * column_stride_;
  }

  DType dtype_;
  int64_t row_stride_, column_stride_;
};

}  // namespace hotops::cpu
