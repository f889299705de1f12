#pragma once

#include <cstddef>
#include <memory>

#include "backends/cpu/rows/convert.h"
#include "backends/cpu/rows/strided_copy.h"

namespace hotops::cpu {

// Kernels take dense rows of a few dtypes. This moves any other row to and from scratch memory.
class Staging {
 public:
  Staging() = default;
  // A row that is the last `row_rank` axes of `tensor`, for a kernel that takes `kernel_dtype`.
  Staging(const Operand& tensor, int row_rank, DType kernel_dtype);
  // A row of up to `length` elements, `stride` bytes apart.
  Staging(DType dtype, int64_t length, int64_t stride, DType kernel_dtype);

  bool is_needed() const { return scratch_bytes_ != 0; }
  int64_t scratch_bytes() const { return scratch_bytes_; }
  int64_t length() const { return length_; }

  // Gives the row as the kernel takes it, which is at `scratch` if staging is needed.
  const void* read(const std::byte* row, int64_t count, std::byte* scratch) const {
    return is_needed() ? gather(row, count, scratch) : row;
  }
  // Puts back what a kernel left at `scratch`.
  void write(std::byte* row, int64_t count, std::byte* scratch) const;

 private:
  struct ManyAxes {
    StridedCopy gather, scatter;
  };

  void plan();
  bool is_dense() const { return stride_ == size_of(dtype_) && !many_axes_; }
  const void* gather(const std::byte* row, int64_t count, std::byte* scratch) const;

  DType dtype_ = DType::kNone, kernel_dtype_ = DType::kNone;
  int64_t length_ = 0, stride_ = 0;
  int64_t scratch_bytes_ = 0, unconverted_offset_ = 0;
  Converter to_kernel_ = nullptr, from_kernel_ = nullptr;
  std::unique_ptr<const ManyAxes> many_axes_;  // for a row that no one stride describes
};

}  // namespace hotops::cpu
