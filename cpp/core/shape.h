#pragma once

#include <cstdint>
#include <initializer_list>

#include "core/arithmetic.h"

namespace hotops {

// Up to kMaxRank integers. A negative index counts from the end.
class Shape {
 public:
  Shape() = default;
  Shape(const int64_t* sizes, int rank) : rank_(rank) {
    for (int axis = 0; axis < rank; ++axis) sizes_[axis] = sizes[axis];
  }
  Shape(std::initializer_list<int64_t> sizes)
      : Shape(sizes.begin(), static_cast<int>(sizes.size())) {}

  int rank() const { return rank_; }
  int64_t& operator[](int axis) { return sizes_[axis < 0 ? axis + rank_ : axis]; }
  int64_t operator[](int axis) const { return sizes_[axis < 0 ? axis + rank_ : axis]; }
  const int64_t* begin() const { return sizes_; }
  const int64_t* end() const { return sizes_ + rank_; }

  void push_back(int64_t size) { sizes_[rank_++] = size; }
  void insert(int place, int64_t size) {
    for (int axis = rank_++; axis > place; --axis) sizes_[axis] = sizes_[axis - 1];
    sizes_[place] = size;
  }
  Shape first(int count) const { return {sizes_, count}; }
  Shape last(int count) const { return {end() - count, count}; }
  Shape without(int dropped) const {
    Shape rest;
    for (int axis = 0; axis < rank_; ++axis) {
      if (axis != dropped) rest.push_back(sizes_[axis]);
    }
    return rest;
  }

  int64_t count() const {
    uint64_t count = 1;  // wraps where an empty shape has other huge axes
    for (int64_t size : *this) count *= size;
    return static_cast<int64_t>(count);
  }

  bool operator==(const Shape& other) const {
    if (rank_ != other.rank_) return false;
    for (int axis = 0; axis < rank_; ++axis) {
      if (sizes_[axis] != other.sizes_[axis]) return false;
    }
    return true;
  }

 private:
  int rank_ = 0;
  int64_t sizes_[kMaxRank] = {};
};

inline Shape row_major_strides(const Shape& shape) {
  Shape strides = shape;
  uint64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<int64_t>(stride);
    stride *= greater(shape[axis], 1);
  }
  return strides;
}

}  // namespace hotops
