#include "backends/cpu/rows/strided_copy.h"

#include <cstring>

namespace hotops::cpu {
namespace {

constexpr int64_t kLongestRunBytes = 64 << 10;

template <class T>
void fill_run(std::byte* to, const std::byte* from, int64_t count) {
  T block[64 / sizeof(T)];
  for (T& item : block) std::memcpy(&item, from, sizeof item);
  int64_t left = count * sizeof(T);
  for (; left >= 64; left -= 64, to += 64) std::memcpy(to, block, 64);
  std::memcpy(to, block, left);
}

}  // namespace

void copy_run(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
              int64_t count, DType dtype) {
  visit_width(dtype, [&]<class T>(T) {
    constexpr int64_t kSize = sizeof(T);
    if (to_stride == kSize && from_stride == kSize) {
      std::memmove(to, from, count * kSize);  // a tensor may be copied onto itself
    } else if (to_stride == kSize && from_stride == 0) {
      fill_run<T>(to, from, count);
    } else {
      for (int64_t i = 0; i < count; ++i) {
        std::memmove(to + i * to_stride, from + i * from_stride, kSize);
      }
    }
  });
}

StridedCopy::StridedCopy(const Shape& shape, DType dtype, const Shape& to_strides,
                         const Shape& from_strides)
    : walk_(Walk::over_runs(shape, std::array{to_strides, from_strides},
                            kLongestRunBytes / size_of(dtype))),
      dtype_(dtype) {
  const bool is_dense = walk_.stride_in_run(0) == size_of(dtype) &&
                        (walk_.stride_in_run(1) == size_of(dtype) || walk_.stride_in_run(1) == 0);
  effort_ = {(is_dense ? 0.03 * size_of(dtype) : 1.0) * shape.count() + 5.0 * walk_.steps()};
}

void StridedCopy::run(void* to, const void* from, int threads) const {
  walk_.share(threads, [&](int64_t begin, int64_t end, int) {
    walk_.visit(begin, end, [&](const Walk::Offsets& offsets, int64_t length, int64_t) {
      copy_run(static_cast<std::byte*>(to) + offsets[0], walk_.stride_in_run(0),
               static_cast<const std::byte*>(from) + offsets[1], walk_.stride_in_run(1), length,
               dtype_);
    });
  });
}

}  // namespace hotops::cpu
