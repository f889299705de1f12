#include "backends/library/calls.h"

#include <algorithm>

#include "backends/library/moves.h"

namespace hotops::library {
namespace {

// How a tensor reaches the vendor.
enum Form { kAsItIs, kDense, kWidened, kForms };

// The cost of one more launch, in elements moved.
constexpr int64_t kLaunchCost = 1 << 16;

Value in_form(Value value, int form) {
  if (form != kAsItIs) value.strides = dense_strides(value.shape);
  if (form == kWidened) value.dtype = DType::kFloat32;
  return value;
}

bool works_in_place(Primitive primitive) {
  return primitive == Primitive::kAdd || primitive == Primitive::kMul;
}

// A form for each value, or none.
std::vector<int> cheapest_forms(Primitive primitive, const std::vector<Value>& values,
                                size_t results) {
  const auto is_allowed = [&](size_t index, int form) {
    const Value& value = values[index];
    if (form == kWidened) return is_16_bit_float(value.dtype) && primitive != Primitive::kCast;
    if (form == kDense || index >= results) return true;
    return std::none_of(values.begin() + results, values.end(), [&](const Value& input) {
      return input.memory == value.memory && !(input == value && works_in_place(primitive));
    });
  };
  std::vector<int> best, forms(values.size());
  std::vector<Value> tried(values.size());
  double least = 0;
  do {
    double cost = 0;
    bool are_allowed = true;
    for (size_t index = 0; index < values.size(); ++index) {
      are_allowed = are_allowed && is_allowed(index, forms[index]);
      tried[index] = in_form(values[index], forms[index]);
      cost += forms[index] * static_cast<double>(kLaunchCost + values[index].count());
    }
    if (are_allowed && (best.empty() || cost < least) && takes(primitive, tried)) {
      if (cost == 0) return forms;
      best = forms;
      least = cost;
    }
  } while (std::ranges::any_of(forms, [](int& form) { return (form = (form + 1) % kForms) != 0; }));
  return best;
}

Shape distinct_shape(const std::vector<Value>& inputs) {
  Shape shape;
  for (const Value& input : inputs) shape = broadcast_shape(shape, input.without_repeats().shape);
  return shape;
}

Value as_matrix(const Value& x, int row_rank) {
  const int64_t length = x.shape.last(row_rank).count();
  return reshaped(x, {x.count() / length, length});
}

}  // namespace

void call(Primitive primitive, std::vector<Value> results, const std::vector<Value>& inputs,
          const Scalars& scalars) {
  if (results[0].empty()) return;
  Composer& composer = *results[0].composer;
  std::vector<Value> values = results;
  values.insert(values.end(), inputs.begin(), inputs.end());
  const std::vector<int> forms = cheapest_forms(primitive, values, results.size());
  if (forms.empty()) {
    fail(ErrorKind::kNotImplemented, "the ", device::vendor().name, " back end has no call for ",
         values.back().dtype, " of shape ", values.back().shape, " here");
  }
  for (size_t index = 0; index < values.size(); ++index) {
    if (forms[index] == kAsItIs) continue;
    const Value given = values[index];
    values[index] = composer.temporary(in_form(given, forms[index]).dtype, given.shape);
    if (index >= results.size() || primitive == Primitive::kMatmulAdd) assign(values[index], given);
  }
  composer.append(primitive, values, scalars);
  for (size_t index = 0; index < results.size(); ++index) assign(results[index], values[index]);
}

bool takes_dense(Primitive primitive, std::vector<Value> values) {
  for (Value& value : values) value = in_form(value, kDense);
  return takes(primitive, values);
}

bool takes_uniform(Primitive primitive, DType dtype) {
  const Value x{nullptr, dtype, {1}, {0}};
  return takes(primitive, std::array{x, x, x});
}

void map_into(const Value& out, Primitive primitive, const std::vector<Value>& inputs,
              const Scalars& scalars) {
  if (out.empty()) return;
  if (distinct_shape(inputs).count() < out.count()) {
    return assign(out, map(out.dtype, primitive, inputs, scalars));
  }
  std::vector<Value> values{out};
  for (const Value& input : inputs) values.push_back(input.broadcast(out.shape));
  simplify_axes(values);
  for (Value& value : values) value = value.without_repeats();
  call(primitive, {values[0]}, {values.begin() + 1, values.end()}, scalars);
}

Value map(DType dtype, Primitive primitive, const std::vector<Value>& inputs,
          const Scalars& scalars) {
  Shape shape;
  for (const Value& input : inputs) shape = broadcast_shape(shape, input.shape);
  const Value out = inputs[0].composer->temporary(dtype, distinct_shape(inputs));
  map_into(out, primitive, inputs, scalars);
  return out.broadcast(shape);
}

void along_rows(const Value& out, Primitive primitive, const Value& x,
                const std::vector<Value>& more, const Scalars& scalars, int row_rank) {
  if (out.empty()) return;
  std::vector<Value> inputs{as_matrix(x, row_rank)};
  inputs.insert(inputs.end(), more.begin(), more.end());
  write_as(out, {inputs[0].shape[0], out.shape.last(row_rank).count()},
           [&](const Value& rows) { call(primitive, {rows}, inputs, scalars); });
}

}  // namespace hotops::library
