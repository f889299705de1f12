#include "backends/ascend/places.h"

namespace hotops::ascend {
namespace {

// The stride of the one axis that these merge into, or `lone` if they hold a single element.
std::optional<int64_t> merged_stride(const Operand& tensor, int begin, int end, int64_t lone) {
  std::optional<int64_t> innermost;
  int64_t expected = 0;
  for (int axis = end - 1; axis >= begin; --axis) {
    if (tensor.shape[axis] == 1) continue;
    if (innermost && tensor.strides[axis] != expected) return std::nullopt;
    if (!innermost) innermost = tensor.strides[axis];
    expected = tensor.strides[axis] * tensor.shape[axis];
  }
  return innermost.value_or(lone);
}

}  // namespace

bool is_dense(const Operand& tensor) { return as_matrix(tensor, 0).has_value(); }

std::optional<library::Tensor> as_matrix(const Operand& tensor, int leading) {
  if (!tensor || tensor.empty() || merged_stride(tensor, leading, tensor.rank(), 1) != 1) {
    return std::nullopt;
  }
  const int64_t rows = tensor.shape.first(leading).count(), width = tensor.shape.count() / rows;
  const int64_t step = merged_stride(tensor, 0, leading, width).value_or(0);
  if (step < width) return std::nullopt;
  return library::Tensor{tensor.dtype, {rows, width}, {step, 1}};
}

}  // namespace hotops::ascend
