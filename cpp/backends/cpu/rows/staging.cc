#include "backends/cpu/rows/staging.h"

namespace hotops::cpu {

Staging::Staging(const Operand& tensor, int row_rank, DType kernel_dtype)
    : dtype_(tensor.dtype), kernel_dtype_(kernel_dtype), length_(1), stride_(size_of(dtype_)) {
  bool is_even = true;
  for (int axis = -1; axis >= -row_rank; --axis) {
    if (tensor.shape[axis] == 1) continue;
    const int64_t stride = tensor.strides[axis] * size_of(dtype_);
    if (length_ == 1) stride_ = stride;
    is_even = is_even && stride == stride_ * length_;
    length_ *= tensor.shape[axis];
  }
  if (!is_even && length_ != 0) {
    const Shape shape = tensor.shape.last(row_rank), own = byte_strides(tensor, row_rank);
    Shape dense = row_major_strides(shape);
    for (int axis = 0; axis < row_rank; ++axis) dense[axis] *= size_of(dtype_);
    many_axes_.reset(new ManyAxes{{shape, dtype_, dense, own}, {shape, dtype_, own, dense}});
  }
  plan();
}

Staging::Staging(DType dtype, int64_t length, int64_t stride, DType kernel_dtype)
    : dtype_(dtype),
      kernel_dtype_(kernel_dtype),
      length_(length),
      stride_(length == 1 ? size_of(dtype) : stride) {
  plan();
}

void Staging::plan() {
  if (dtype_ != kernel_dtype_) {
    to_kernel_ = HOTOPS_FOR_ACTIVE_ISA(converter)(kernel_dtype_, dtype_);
    from_kernel_ = HOTOPS_FOR_ACTIVE_ISA(converter)(dtype_, kernel_dtype_);
    unconverted_offset_ = round_up(length_ * size_of(kernel_dtype_), 64);
  }
  scratch_bytes_ = unconverted_offset_ + (is_dense() ? 0 : round_up(length_ * size_of(dtype_), 64));
}

const void* Staging::gather(const std::byte* row, int64_t count, std::byte* scratch) const {
  std::byte* dense = scratch + unconverted_offset_;
  if (many_axes_) {
    many_axes_->gather.run(dense, row);
  } else if (!is_dense()) {
    copy_run(dense, size_of(dtype_), row, stride_, count, dtype_);
  }
  if (to_kernel_) to_kernel_(scratch, kernel_dtype_, is_dense() ? row : dense, dtype_, count);
  return scratch;
}

void Staging::write(std::byte* row, int64_t count, std::byte* scratch) const {
  std::byte* dense = is_dense() ? row : scratch + unconverted_offset_;
  if (from_kernel_) from_kernel_(dense, dtype_, scratch, kernel_dtype_, count);
  if (many_axes_) {
    many_axes_->scatter.run(row, dense);
  } else if (!is_dense()) {
    copy_run(row, stride_, dense, size_of(dtype_), count, dtype_);
  }
}

}  // namespace hotops::cpu
