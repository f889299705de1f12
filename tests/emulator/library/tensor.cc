#include "emulator/tensor.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "emulator/narrow_floats.h"
#include "emulator/work.h"

namespace emulator::library {
namespace {

struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};
struct Bool {
  uint8_t byte;
};

template <class Visit>
auto visit(Type type, Visit body) {
  using enum Type;
  switch (type) {
    case kBool:
      return body(Bool{});
    case kUInt8:
      return body(uint8_t{});
    case kUInt16:
      return body(uint16_t{});
    case kUInt32:
      return body(uint32_t{});
    case kUInt64:
      return body(uint64_t{});
    case kInt8:
      return body(int8_t{});
    case kInt16:
      return body(int16_t{});
    case kInt32:
      return body(int32_t{});
    case kInt64:
      return body(int64_t{});
    case kFloat16:
      return body(Float16{});
    case kBFloat16:
      return body(BFloat16{});
    case kFloat32:
      return body(float{});
    default:
      return body(double{});
  }
}

float widened(Float16 x) { return widen_f16(x.bits); }
float widened(BFloat16 x) { return widen_bf16(x.bits); }
int widened(Bool x) { return x.byte != 0; }
auto widened(auto x) { return x; }

template <class To, class From>
To converted(From x) {
  if constexpr (std::is_same_v<To, Bool>) {
    return {x != 0};
  } else if constexpr (std::is_same_v<To, Float16>) {
    return {round_to_f16(static_cast<float>(x))};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return {round_to_bf16(static_cast<float>(x))};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (x >= 0x1p63 && x < 0x1p64) return static_cast<To>(static_cast<uint64_t>(x));
    return static_cast<To>(x > -0x1p63 && x < 0x1p63 ? static_cast<int64_t>(x) : INT64_MIN);
  } else {
    return static_cast<To>(x);
  }
}

template <class Word>
void move_words(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step,
                int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step * sizeof(Word), from + i * from_step * sizeof(Word), sizeof(Word));
  }
}

// Between a tensor and its elements in row-major order.
void move(const Tensor& tensor, std::byte* packed, bool is_written) {
  if (tensor.count() == 0) return;
  const int size = size_of(tensor.type);
  // The last axes that step as one.
  int outer = tensor.rank();
  int64_t length = 1, step = 1;
  for (; outer > 0; --outer) {
    const int64_t extent = tensor.shape[outer - 1], stride = tensor.strides[outer - 1];
    if (length == 1) step = stride;
    if (extent != 1 && stride != step * length) break;
    length *= extent;
  }
  const auto words = size == 1   ? move_words<uint8_t>
                     : size == 2 ? move_words<uint16_t>
                     : size == 4 ? move_words<uint32_t>
                                 : move_words<uint64_t>;
  Sizes index(outer);
  auto* run = static_cast<std::byte*>(tensor.data);
  for (int axis = 0; axis >= 0; packed += length * size) {
    if (step == 1) {
      std::memcpy(is_written ? run : packed, is_written ? packed : run, length * size);
    } else {
      is_written ? words(run, step, packed, 1, length) : words(packed, 1, run, step, length);
    }
    for (axis = outer - 1; axis >= 0; --axis) {
      run += tensor.strides[axis] * size;
      if (++index[axis] < tensor.shape[axis]) break;
      run -= tensor.strides[axis] * size * std::exchange(index[axis], 0);
    }
  }
}

template <class T>
void assign_values(const Tensor& tensor, const std::vector<T>& values) {
  const bool is_dense = tensor.is_dense();
  std::vector<std::byte> bytes(is_dense ? 0 : values.size() * size_of(tensor.type));
  visit(tensor.type, [&]<class Element>(Element) {
    auto* elements = static_cast<Element*>(is_dense ? tensor.data : bytes.data());
    for (const T value : values) *elements++ = converted<Element>(value);
  });
  if (!is_dense) assign(tensor, bytes);
}

}  // namespace

int size_of(Type type) {
  return visit(type, [](auto element) { return static_cast<int>(sizeof element); });
}

Number read_number(const void* host_address, Type type) {
  return visit(type, [&](auto element) {
    std::memcpy(&element, host_address, sizeof element);
    return static_cast<Number>(widened(element));
  });
}

int64_t count_of(const Sizes& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

Sizes dense_strides(const Sizes& shape) {
  Sizes strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

bool broadcasts_to(const Sizes& shape, const Sizes& wider) {
  return shape.size() <= wider.size() &&
         std::equal(shape.rbegin(), shape.rend(), wider.rbegin(),
                    [](int64_t own, int64_t wide) { return own == wide || own == 1; });
}

size_t Tensor::span_bytes() const {
  int64_t last = 0;
  for (int axis = 0; axis < rank(); ++axis) last += (shape[axis] - 1) * strides[axis];
  return count() == 0 ? 0 : (last + 1) * size_of(type);
}

bool Tensor::is_dense() const {
  int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; expected *= shape[axis--]) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

bool Tensor::repeats_elements() const {
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] == 0) return true;
  }
  return false;
}

Tensor Tensor::at(const void* address) const {
  return {type, shape, strides, const_cast<void*>(address)};
}

Tensor Tensor::broadcast(const Sizes& wider) const {
  Tensor wide{type, wider, Sizes(wider.size()), data};
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1) wide.strides[axis + wide.rank() - rank()] = strides[axis];
  }
  return wide;
}

Tensor Tensor::swapped(int axis, int other) const {
  Tensor view = *this;
  std::swap(view.shape[axis], view.shape[other]);
  std::swap(view.strides[axis], view.strides[other]);
  return view;
}

Tensor Tensor::sliced(int axis, int64_t first, int64_t length) const {
  Tensor view = at(static_cast<std::byte*>(data) + first * strides[axis] * size_of(type));
  view.shape[axis] = length;
  return view;
}

bool is_on_device(const Tensor& tensor) {
  return tensor.count() == 0 ||
         (reinterpret_cast<uintptr_t>(tensor.data) % size_of(tensor.type) == 0 &&
          is_device_range(tensor.data, tensor.span_bytes()));
}

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.count() == 0 || b.count() == 0) return false;
  if (!a.is_dense() || !b.is_dense()) return a.data == b.data;
  const auto *first = static_cast<std::byte*>(a.data), *second = static_cast<std::byte*>(b.data);
  return first < second + b.span_bytes() && second < first + a.span_bytes();
}

bool coincide(const Tensor& a, const Tensor& b) {
  if (a.data != b.data || size_of(a.type) != size_of(b.type)) return false;
  if (a.is_dense() && b.is_dense()) return a.count() == b.count();
  return a.shape == b.shape && a.broadcast(a.shape).strides == b.broadcast(b.shape).strides;
}

std::vector<std::byte> bytes_of(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.count() * size_of(tensor.type));
  move(tensor, bytes.data(), false);
  return bytes;
}

template <class T>
std::vector<T> values_of(const Tensor& tensor) {
  const bool is_dense = tensor.is_dense();
  const std::vector<std::byte> bytes = is_dense ? std::vector<std::byte>() : bytes_of(tensor);
  std::vector<T> values(tensor.count());
  visit(tensor.type, [&]<class Element>(Element) {
    const auto* elements = static_cast<const Element*>(is_dense ? tensor.data : bytes.data());
    for (T& value : values) value = converted<T>(widened(*elements++));
  });
  return values;
}
template std::vector<double> values_of(const Tensor&);
template std::vector<int64_t> values_of(const Tensor&);

void assign(const Tensor& tensor, const std::vector<std::byte>& bytes) {
  move(tensor, const_cast<std::byte*>(bytes.data()), true);
}
void assign(const Tensor& tensor, const std::vector<double>& values) {
  assign_values(tensor, values);
}
void assign(const Tensor& tensor, const std::vector<int64_t>& values) {
  assign_values(tensor, values);
}

void scribble(void* workspace, size_t bytes) {
  const size_t part = std::min<size_t>(bytes, 4096);
  if (part == 0) return;
  std::memset(workspace, 0xff, part);
  std::memset(static_cast<char*>(workspace) + bytes - part, 0xff, part);
}

}  // namespace emulator::library
