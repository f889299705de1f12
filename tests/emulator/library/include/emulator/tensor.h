#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

// What the emulated operator libraries, CNNL and aclnn, are built on.
namespace emulator::library {

enum class Type {
  kBool,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

int size_of(Type type);
inline bool is_float(Type type) { return type >= Type::kFloat16; }

// Holds any element exactly.
using Number = long double;
Number read_number(const void* host_address, Type type);

using Sizes = std::vector<int64_t>;

int64_t count_of(const Sizes& shape);
Sizes dense_strides(const Sizes& shape);
// As in NumPy.
bool broadcasts_to(const Sizes& shape, const Sizes& wider);

// Strides count elements, and are not negative.
struct Tensor {
  Type type;
  Sizes shape, strides;
  void* data = nullptr;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t count() const { return count_of(shape); }
  // From its first element to the end of its last.
  size_t span_bytes() const;
  bool is_dense() const;
  bool repeats_elements() const;

  Tensor at(const void* address) const;
  Tensor broadcast(const Sizes& wider) const;
  Tensor swapped(int axis, int other) const;
  // Keeps the axis, with `length` elements.
  Tensor sliced(int axis, int64_t first, int64_t length = 1) const;
};

// Whether it is aligned to its element, and lies within one allocation of the current device.
bool is_on_device(const Tensor& tensor);
// Whether the spans of two dense tensors meet, or two others start at the same address.
bool overlap(const Tensor& a, const Tensor& b);
// Whether they are the same elements in the same order.
bool coincide(const Tensor& a, const Tensor& b);

// The rest touch device memory, so only queued work may call them. Elements are in row-major order.

std::vector<std::byte> bytes_of(const Tensor& tensor);
// T is double or int64_t.
template <class T>
std::vector<T> values_of(const Tensor& tensor);

void assign(const Tensor& tensor, const std::vector<std::byte>& bytes);
// Rounds to nearest, or towards zero for an integer type, which wraps.
void assign(const Tensor& tensor, const std::vector<double>& values);
void assign(const Tensor& tensor, const std::vector<int64_t>& values);

// Writes over both ends of a workspace, which spoils whatever else was given the same memory.
void scribble(void* workspace, size_t bytes);

}  // namespace emulator::library
