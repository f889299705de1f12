#include "bindings/byte_set.h"

#include <algorithm>

namespace hotops::python {

Region::Region(const void* data, int64_t element_bytes, std::span<const int64_t> shape,
               std::span<const int64_t> strides)
    : begin_(reinterpret_cast<uintptr_t>(data)), end_(begin_), run_(element_bytes) {
  if (std::ranges::count(shape, 0) != 0) return;
  end_ += element_bytes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t stride = strides[axis] * element_bytes, reach = (shape[axis] - 1) * stride;
    (reach < 0 ? begin_ : end_) += reach;
    if (reach != 0) axes_.push_back({std::abs(stride), shape[axis]});
  }
  std::ranges::sort(axes_);
  for (; !axes_.empty() && axes_[0].stride <= run_; axes_.erase(axes_.begin())) {
    run_ += (axes_[0].size - 1) * axes_[0].stride;
  }
}

Region::Region(const void* data, const Operand& tensor)
    : Region(data, size_of(tensor.dtype), {tensor.shape.begin(), tensor.shape.end()},
             {tensor.strides.begin(), tensor.strides.end()}) {}

void ByteSet::add(const Region& region) {
  region.for_each_run([&](uintptr_t begin, uintptr_t end) {
    remove(begin, end);
    begins_by_end_.emplace(end, begin);
  });
}

void ByteSet::remove(const Region& region) {
  if (!meets(region.begin(), region.end())) return;
  region.for_each_run([&](uintptr_t begin, uintptr_t end) { remove(begin, end); });
}

bool ByteSet::meets(const Region& region) const {
  if (!meets(region.begin(), region.end())) return false;
  bool found = false;
  region.for_each_run([&](uintptr_t begin, uintptr_t end) { found = found || meets(begin, end); });
  return found;
}

bool ByteSet::meets(uintptr_t begin, uintptr_t end) const {
  const auto run = begins_by_end_.upper_bound(begin);
  return run != begins_by_end_.end() && run->second < end;
}

void ByteSet::remove(uintptr_t begin, uintptr_t end) {
  auto run = begins_by_end_.upper_bound(begin);
  while (run != begins_by_end_.end() && run->second < end) {
    if (run->second < begin) begins_by_end_.emplace(begin, run->second);
    if (run->first > end) {
      run->second = end;
      return;
    }
    run = begins_by_end_.erase(run);
  }
}

}  // namespace hotops::python
