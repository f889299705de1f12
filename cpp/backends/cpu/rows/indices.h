#pragma once

#include "backends/cpu/rows/walk.h"

namespace hotops::cpu {

// `dtype` is an integer of 32 or 64 bits.
inline int64_t read_index(const void* data, DType dtype) {
  return size_of(dtype) == 4 ? *static_cast<const int32_t*>(data)
                             : *static_cast<const int64_t*>(data);
}

inline void write_index(void* data, DType dtype, int64_t index) {
  if (dtype == DType::kInt32) {
    *static_cast<int32_t*>(data) = static_cast<int32_t>(index);
  } else {
    *static_cast<int64_t*>(data) = index;
  }
}

// Throws IndexError for a tensor with an index outside `lowest` to `end - 1`. It runs before the
// kernel, which may not fail.
class IndexCheck {
 public:
  IndexCheck(const Operand& indices, int64_t lowest, int64_t end)
      : walk_(
            Walk::over_positions(indices.shape, std::array{byte_strides(indices, indices.rank())})),
        name_(indices.name),
        dtype_(indices.dtype),
        lowest_(lowest),
        end_(end) {}

  void run(const void* data) const;

 private:
  Walk walk_;
  ArgumentName name_;
  DType dtype_;
  int64_t lowest_, end_;
};

}  // namespace hotops::cpu
