#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "core/operand.h"

namespace hotops::python {

// The bytes that a tensor's elements cover, in no order.
class Region {
 public:
  // Strides count elements.
  Region(const void* data, int64_t element_bytes, std::span<const int64_t> shape,
         std::span<const int64_t> strides);
  Region(const void* data, const Operand& tensor);
  Region(const void* data, int64_t bytes) : Region(data, bytes, {}, {}) {}

  bool operator==(const Region&) const = default;
  uintptr_t begin() const { return begin_; }
  uintptr_t end() const { return end_; }
  bool may_meet(const Region& other) const { return begin_ < other.end_ && other.begin_ < end_; }

  // `visit` takes the first address of a run of bytes, and the one after its last.
  void for_each_run(auto visit) const {
    if (begin_ != end_) visit_from(axes_.size(), begin_, visit);
  }

 private:
  struct Axis {
    int64_t stride;
    int64_t size;
    auto operator<=>(const Axis&) const = default;
  };

  void visit_from(size_t axes, uintptr_t first, auto& visit) const {
    if (axes == 0) return visit(first, first + run_);
    const auto [stride, size] = axes_[axes - 1];
    for (int64_t index = 0; index < size; ++index) {
      visit_from(axes - 1, first + index * stride, visit);
    }
  }

  uintptr_t begin_;
  uintptr_t end_;
  int64_t run_;
  std::vector<Axis> axes_;  // between runs, by rising stride
};

class ByteSet {
 public:
  void add(const Region& region);
  void remove(const Region& region);
  bool meets(const Region& region) const;

 private:
  bool meets(uintptr_t begin, uintptr_t end) const;
  void remove(uintptr_t begin, uintptr_t end);

  std::map<uintptr_t, uintptr_t> begins_by_end_;  // of runs that share no byte
};

}  // namespace hotops::python
