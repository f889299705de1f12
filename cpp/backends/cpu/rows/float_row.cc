#include "backends/cpu/rows/float_row.h"

namespace hotops::cpu {
namespace {

constexpr int64_t kPiece = 256;

}  // namespace

void FloatRow::load(float* to, const void* tensor, int64_t offset, int64_t count) const {
  const std::byte* const row = static_cast<const std::byte*>(tensor) + offset * size_;
  if (stride_ == 1) return widen_(to, DType::kFloat32, row, dtype_, count);
  alignas(64) std::byte dense[kPiece * sizeof(float)];
  for (int64_t first = 0; first < count; first += kPiece) {
    const int64_t length = lesser(kPiece, count - first);
    copy_run(dense, size_, row + first * stride_ * size_, stride_ * size_, length, dtype_);
    widen_(to + first, DType::kFloat32, dense, dtype_, length);
  }
}

void FloatRow::store(void* tensor, int64_t offset, const float* from, int64_t count) const {
  std::byte* const row = static_cast<std::byte*>(tensor) + offset * size_;
  if (stride_ == 1) return narrow_(row, dtype_, from, DType::kFloat32, count);
  alignas(64) std::byte dense[kPiece * sizeof(float)];
  for (int64_t first = 0; first < count; first += kPiece) {
    const int64_t length = lesser(kPiece, count - first);
    narrow_(dense, dtype_, from + first, DType::kFloat32, length);
    copy_run(row + first * stride_ * size_, stride_ * size_, dense, size_, length, dtype_);
  }
}

void FloatRow::clear(void* tensor, int64_t offset, int64_t count) const {
  alignas(float) static constexpr std::byte kZero[sizeof(float)] = {};
  copy_run(static_cast<std::byte*>(tensor) + offset * size_, stride_ * size_, kZero, 0, count,
           dtype_);
}

}  // namespace hotops::cpu
