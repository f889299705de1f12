#pragma once

#include "backends/cpu/rows/convert.h"
#include "backends/cpu/rows/strided_copy.h"

namespace hotops::cpu {

// Moves rows of float32, float16 or bfloat16 with one stride to and from dense float32, for a plan
// that finds its rows itself. Offsets and strides count elements.
class FloatRow {
 public:
  FloatRow(DType dtype, int64_t stride, int64_t length)
      : dtype_(dtype == DType::kNone ? DType::kFloat32 : dtype),
        size_(size_of(dtype_)),
        stride_(length == 1 ? 1 : stride),
        widen_(HOTOPS_FOR_ACTIVE_ISA(converter)(DType::kFloat32, dtype_)),
        narrow_(HOTOPS_FOR_ACTIVE_ISA(converter)(dtype_, DType::kFloat32)) {}

  bool is_plain() const { return dtype_ == DType::kFloat32 && stride_ == 1; }

  void load(float* to, const void* tensor, int64_t offset, int64_t count) const;
  void store(void* tensor, int64_t offset, const float* from, int64_t count) const;
  void clear(void* tensor, int64_t offset, int64_t count) const;

  // The row itself if it is plain, or else its copy at `spare`.
  const float* view(float* spare, const void* tensor, int64_t offset, int64_t count) const {
    if (is_plain()) return static_cast<const float*>(tensor) + offset;
    load(spare, tensor, offset, count);
    return spare;
  }

  // Has `compute(to)` write the row: in its place if it is plain, or else through `spare`.
  template <class Compute>
  void produce(float* spare, void* tensor, int64_t offset, int64_t count, Compute compute) const {
    compute(is_plain() ? static_cast<float*>(tensor) + offset : spare);
    if (!is_plain()) store(tensor, offset, spare, count);
  }

 private:
  DType dtype_;
  int64_t size_, stride_;
  Converter widen_, narrow_;
};

}  // namespace hotops::cpu
