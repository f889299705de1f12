#pragma once

#include <cstddef>

#include "backends/cpu/rows/walk.h"

namespace hotops::cpu {

// Strides count bytes.
void copy_run(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
              int64_t count, DType dtype);

// Copies between two layouts of one shape and dtype. It needs no workspace, so it cannot fail.
class StridedCopy {
 public:
  StridedCopy(const Shape& shape, DType dtype, const Shape& to_strides, const Shape& from_strides);

  void run(void* to, const void* from, int threads = 1) const;
  Effort effort() const { return effort_; }

 private:
  Walk walk_;
  DType dtype_;
  Effort effort_;
};

}  // namespace hotops::cpu
