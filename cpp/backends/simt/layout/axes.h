#pragma once

#include <array>
#include <initializer_list>

#include "backends/device/strides.h"
#include "backends/simt/layout/index_map.h"
#include "core/operand.h"

namespace hotops::simt {

using namespace device;

// The fewest axes that step through a shape in several tensors at once. Axis 0 is the fastest, and
// there is always one.
class Axes {
 public:
  static constexpr int kMaxTensors = 6;
  struct Axis {
    int64_t size;
    std::array<int64_t, kMaxTensors> strides;
  };

  // Positions are numbered as in a row-major tensor. Each tensor's strides may be in any unit.
  static Axes row_major(const Shape& shape, std::initializer_list<Shape> strides);
  // Positions are numbered as they lie in the first tensor.
  static Axes in_memory_order(const Shape& shape, std::initializer_list<Shape> strides);

  int rank() const { return rank_; }
  const Axis& operator[](int axis) const { return axes_[axis]; }
  int64_t count() const;

  Axes without(int dropped) const;
  // Each position stands for `width` along axis 0. Any that are left over are dropped.
  Axes in_groups_of(int64_t width) const;

  // The greatest power of two, up to 16, that divides the address of every run along axis 0 in a
  // tensor whose strides count bytes, and whose alignment class is `alignment`.
  int run_alignment(int tensor, int alignment) const;

  // Whether each such run starts with an aligned pack of `width` adjacent elements.
  bool has_packs(int tensor, DType dtype, int alignment, int width) const;
  // Whether runs hold whole packs, or there is one run and its end can be done apart.
  bool splits_into(int width) const {
    return rank_ == 1 ? axes_[0].size >= width : axes_[0].size % width == 0;
  }

  // `kAxes` is at least `rank()`.
  template <int kTensors, int kAxes = kMaxRank>
  IndexMap<kTensors, kAxes> map() const {
    IndexMap<kTensors, kAxes> map{};
    map.count = count();
    map.inner_rank = rank_ - 1;
    for (int axis = 0; axis < rank_; ++axis) {
      const bool is_inner = axis < map.inner_rank;
      if (is_inner) map.inner[axis].size = Divisor::of(greater(axes_[axis].size, 1));
      int64_t* strides = is_inner ? map.inner[axis].strides : map.outermost_strides;
      for (int i = 0; i < kTensors; ++i) strides[i] = axes_[axis].strides[i];
    }
    return map;
  }

 private:
  Axes(const Shape& shape, std::initializer_list<Shape> strides, bool sorts);

  int rank_ = 0;
  Axis axes_[kMaxRank] = {{1, {}}};
};

}  // namespace hotops::simt
