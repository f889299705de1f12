#include "core/operand.h"

namespace hotops {
namespace {

// Beyond any address space, and low enough that sums of a few offsets cannot overflow.
constexpr int64_t kMaxBytes = int64_t{1} << 58;

bool exceeds(int64_t a, int64_t b, int64_t& product) {
  return __builtin_mul_overflow(a, b, &product) || product > kMaxBytes || product < -kMaxBytes;
}

}  // namespace

Operand::Operand(ArgumentName name, const Layout& layout)
    : name(name),
      dtype(layout.dtype()),
      alignment(static_cast<uint8_t>(layout.alignment())),
      packing(layout.packing()),
      device(layout.device()),
      shape(layout.shape, layout.rank()),
      strides(layout.strides, layout.rank()) {
  if (!layout.present()) return;
  measure();
  if (empty()) return;
  if (alignment == kNoMemory) {
    fail(ErrorKind::kValue, name, " has shape ", shape,
         " and a null data pointer, expected a tensor with memory");
  }
  if (alignment < size_log2(dtype)) {
    fail(ErrorKind::kValue, name, " has an address that is not aligned to its ", size_of(dtype),
         "-byte elements");
  }
}

Layout Operand::layout() const {
  Layout layout{};
  if (!*this) return layout;
  layout.set_head(dtype, rank(), alignment, device, packing);
  for (int axis = 0; axis < rank(); ++axis) layout.set_axis(axis, shape[axis], strides[axis]);
  return layout;
}

void Operand::describe_new(DType new_dtype, const Shape& new_shape) {
  dtype = new_dtype;
  alignment = kFullyAligned;
  shape = new_shape;
  strides = row_major_strides(shape);
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  measure();
}

void Operand::measure() {
  const int element = size_of(dtype);
  int64_t bytes = element;
  for (int64_t size : shape) {
    if (size < 0)
      fail(ErrorKind::kValue, name, " has shape ", shape, ", expected no negative size");
    if (exceeds(bytes, greater(size, 1), bytes)) {
      fail(ErrorKind::kValue, name, " has shape ", shape, ", too large to address");
    }
  }
  if (shape.count() == 0) {
    for (int axis = 0; axis < rank(); ++axis) strides[axis] = 0;
    return;
  }
  extent = {0, element};
  for (int axis = 0; axis < rank(); ++axis) {
    int64_t reach = 0;
    if (exceeds(strides[axis], (shape[axis] - 1) * element, reach)) {
      fail(ErrorKind::kValue, name, " has shape ", shape, " and strides ", strides,
           ", which span more than can be addressed");
    }
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
}

Shape byte_strides(const Operand& tensor, int rank, int dropped) {
  Shape strides;
  for (int axis = tensor.rank() - dropped - rank; strides.rank() < rank; ++axis) {
    strides.push_back(axis < 0 ? 0 : tensor.strides[axis] * size_of(tensor.dtype));
  }
  return strides;
}

Operand without_repeats(Operand tensor) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.strides[axis] == 0) tensor.shape[axis] = 1;
  }
  return tensor;
}

}  // namespace hotops
