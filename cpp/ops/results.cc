#include "ops/results.h"

#include <algorithm>

namespace hotops::ops {

void produce(Operand& out, DType dtype, const Shape& shape) {
  if (!out) return out.describe_new(dtype, shape);
  expect_dtype(out, dtype);
  expect_shape(out, shape);
}

void produce_indices(Operand& out, DType default_dtype, const Shape& shape, int64_t limit) {
  expect_index(out);
  const bool needs_64_bits = limit - 1 > INT32_MAX;
  produce(out, needs_64_bits ? DType::kInt64 : out ? out.dtype : default_dtype, shape);
}

Shape slice(const Shape& shape, int begin, int end) {
  const int rank = shape.rank();
  const auto place = [=](int axis) { return std::clamp(axis < 0 ? axis + rank : axis, 0, rank); };
  return {shape.begin() + place(begin), std::max(place(end) - place(begin), 0)};
}

void append(Shape& shape, const Shape& more) {
  if (shape.rank() + more.rank() > kMaxRank) {
    fail(ErrorKind::kValue, "the result has too many axes, expected at most rank ", kMaxRank);
  }
  for (int64_t length : more) shape.push_back(length);
}

Shape broadcast(const Operand& a, const Operand& b, int core_rank) {
  const Shape left = a.shape.first(std::max(a.rank() - core_rank, 0));
  const Shape right = b.shape.first(std::max(b.rank() - core_rank, 0));
  const bool left_is_longer = left.rank() >= right.rank();
  Shape shape = left_is_longer ? left : right;
  const Shape& shorter = left_is_longer ? right : left;
  for (int axis = -1; axis >= -shorter.rank(); --axis) {
    if (shape[axis] == 1) shape[axis] = shorter[axis];
    if (shorter[axis] == 1 || shorter[axis] == shape[axis]) continue;
    refuse_shape(b, core_rank ? "a batch" : "one", " that broadcasts with ", a.name, " of shape ",
                 a.shape);
  }
  return shape;
}

Shape broadcast(const Operand& a, const Operand& b, const Operand& c, int core_rank) {
  Operand both = a;
  both.shape = shape_of(broadcast(a, b, core_rank), a.shape.last(core_rank));
  return broadcast(both, c, core_rank);
}

Shape joined(std::span<const Operand> tensors, int64_t dim) {
  for (const Operand& item : tensors) {
    expect_dtype_of(item, tensors[0]);
    expect_least_rank(item, 1);
  }
  const auto is_skipped = [](const Operand& item) { return item.shape == Shape{0}; };
  const auto model = std::ranges::find_if_not(tensors, is_skipped);
  if (model == tensors.end()) return {0};  // as in PyTorch, any `dim` will do
  const int axis = normalize_axis("dim", dim, *model);
  Shape shape = model->shape;
  int64_t length = 0;
  for (const Operand& item : tensors) {
    if (is_skipped(item)) continue;
    expect_rank(item, model->rank());
    shape[axis] = item.shape[axis];
    expect_shape(item, shape);
    if (__builtin_add_overflow(length, item.shape[axis], &length)) {
      fail(ErrorKind::kValue, "'tensors' are too long to address together");
    }
  }
  shape[axis] = length;
  return shape;
}

int64_t half_length(const Operand& input) {
  if (input.shape[-1] % 2 == 0) return input.shape[-1] / 2;
  refuse_shape(input, "a last axis of even length");
}

int64_t activated_length(const Operand& weight, std::string_view activation) {
  if (activation == "none") return weight.shape[-2];
  if (weight.shape[-2] % 2 == 0) return weight.shape[-2] / 2;
  refuse_shape(weight, "an even number of rows, for ", activation);
}

int64_t padded_choices(const Operand& choices, int64_t experts, int64_t block_size) {
  return choices.shape.count() + lesser(choices.shape.count(), experts) * (block_size - 1);
}

Shape reduced(const Operand& input, std::optional<int64_t> dim, bool keepdim) {
  return reduced(input, dim ? Shape{*dim} : Shape{}, keepdim);
}

Shape reduced(const Operand& input, const Shape& dim, bool keepdim) {
  const uint32_t axes = named_axes(dim, input);
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool is_reduced = axes >> axis & 1;
    if (!is_reduced || keepdim) shape.push_back(is_reduced ? 1 : input.shape[axis]);
  }
  return shape;
}

Shape resized(const Operand& input, int64_t dim, int64_t length) {
  Shape shape = input.shape;
  if (input.rank() > 0) shape[normalize_axis("dim", dim, input)] = length;
  return shape;
}

}  // namespace hotops::ops
