#include "core/staging.h"

#include <algorithm>
#include <numeric>

namespace hotops {
namespace {

// No kernel looks at more alignment than this, in bytes or in elements.
constexpr int64_t kAlignment = 64;

Operand with_axes(const Operand& model, const Shape& shape, const Shape& strides) {
  return make_operand(model.name, model.dtype, model.alignment, model.device, shape, strides);
}

}  // namespace

Operand make_operand(ArgumentName name, DType dtype, int alignment, Device device,
                     const Shape& shape, const Shape& strides) {
  Layout layout;
  layout.set_head(dtype, shape.rank(), alignment, device);
  for (int axis = 0; axis < shape.rank(); ++axis) layout.set_axis(axis, shape[axis], strides[axis]);
  return {name, layout};
}

Operand without_wide_gaps(const Operand& tensor) {
  int order[kMaxRank];
  std::iota(order, order + kMaxRank, 0);
  const auto size_of_step = [&](int axis) { return magnitude(tensor.strides[axis]); };
  std::stable_sort(order, order + tensor.rank(),
                   [&](int a, int b) { return size_of_step(a) < size_of_step(b); });

  Shape strides = tensor.strides;
  int64_t old_span = 1, new_span = 1;  // of the axes so far, in elements
  int64_t old_run = 1, new_run = 1;    // the stride that would follow on from the last of them
  for (int axis : std::span(order, tensor.rank())) {
    const int64_t step = size_of_step(axis);
    if (step == 0) continue;
    if (step < old_span) return tensor;  // interleaved axes cannot move apart from each other
    const int64_t least = greater(new_span, new_run) + 1;
    const int64_t closed = step == old_run                  ? new_run
                           : step <= 2 * least + kAlignment ? step
                                                            : least + (step - least) % kAlignment;
    strides[axis] = strides[axis] < 0 ? -closed : closed;
    old_span += step * (tensor.shape[axis] - 1);
    new_span += closed * (tensor.shape[axis] - 1);
    old_run = step * tensor.shape[axis];
    new_run = closed * tensor.shape[axis];
  }
  return with_axes(tensor, tensor.shape, strides);
}

StagedInput stage_input(const Backend& backend, const Operand& staged, const Operand& input,
                        const void* data, void* stream) {
  const Extent extent = staged.extent;
  const auto skew =
      static_cast<int64_t>((reinterpret_cast<uintptr_t>(data) + extent.begin) % kAlignment);
  const int64_t bytes = extent.end - extent.begin;
  StagedInput copy{backend.lend_workspace(input.device, skew + bytes, stream), nullptr};
  std::byte* lowest = copy.memory.get() + skew;
  copy.data = lowest - extent.begin;
  if (staged.strides == input.strides) {
    Operand span = with_axes(input, {bytes / size_of(input.dtype)}, {1});
    span.alignment = static_cast<uint8_t>(alignment_class(lowest));
    backend.copy(span, lowest, span, static_cast<const std::byte*>(data) + extent.begin, stream);
  } else {
    backend.copy(without_repeats(staged), copy.data, without_repeats(input), data, stream);
  }
  return copy;
}

}  // namespace hotops
