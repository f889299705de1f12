#pragma once

#include "backends/cpu/rows/walk.h"

namespace hotops::cpu {

// `dtype` is an integer of 32 or 64 bits. The compiler may not repeat this load after a check.
inline int64_t read_index(const void* data, DType dtype) {
  return size_of(dtype) == 4 ? __atomic_load_n(static_cast<const int32_t*>(data), __ATOMIC_RELAXED)
                             : __atomic_load_n(static_cast<const int64_t*>(data), __ATOMIC_RELAXED);
}

inline void write_index(void* data, DType dtype, int64_t index) {
  if (dtype == DType::kInt32) {
    *static_cast<int32_t*>(data) = static_cast<int32_t>(index);
  } else {
    *static_cast<int64_t*>(data) = index;
  }
}

// What the indices of a tensor may be: `lowest` to `end - 1`.
struct IndexBounds {
  // Gives `index`, or throws IndexError.
  int64_t checked(int64_t index, int64_t element) const {
    if (index < lowest || index >= end) refuse(index, element);
    return index;
  }
  [[noreturn]] void refuse(int64_t index, int64_t element) const;

  ArgumentName name;
  int64_t lowest, end;
};

// A kernel may not fail, so it reads a checked copy of its indices and never the caller's tensor.
class IndexSnapshot {
 public:
  IndexSnapshot(const Operand& indices, int64_t lowest, int64_t end)
      : walk_(
            Walk::over_positions(indices.shape, std::array{byte_strides(indices, indices.rank())})),
        bounds_{indices.name, lowest, end},
        dtype_(indices.dtype) {}

  // The indices in row-major order, in the thread's `snapshot_memory`.
  int64_t* take(const void* data) const;

 private:
  Walk walk_;
  IndexBounds bounds_;
  DType dtype_;
};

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

  // Of a vector, from `begin` to `end`.
  void fill(void* data, int64_t begin, int64_t end, int64_t index) const {
    const IndexTable own = *this;  // which no write can change
    for (; begin < end; ++begin) own.write(data, 0, begin, index);
  }

 private:
  int64_t offset_of(int64_t row, int64_t column) const {
    return row * row_stride_ + column * column_stride_;
  }

  DType dtype_;
  int64_t row_stride_, column_stride_;
};

}  // namespace hotops::cpu
