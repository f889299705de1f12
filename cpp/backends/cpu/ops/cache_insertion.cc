#include "backends/cpu/ops/cache_insertion.h"

#include "backends/cpu/kernels/cache_rounding.h"
#include "backends/cpu/rows/strided_copy.h"
#include "ops/cache_rounding.h"

namespace hotops::cpu {
namespace {

constexpr int64_t kLongestRun = 1024;

Walk walk_of(const ops::CacheInsertion::Side& side) {
  const auto in_bytes = [](const Shape& strides, DType dtype) {
    const int64_t size = size_of(dtype);
    return Shape{strides[-3] * size, strides[-2] * size, strides[-1] * size};
  };
  return Walk::over_runs(
      side.row,
      std::array{in_bytes(side.cache_strides, side.stored),
                 in_bytes(side.token_strides, side.tokens.dtype), Shape{side.scale_stride, 0, 0}},
      kLongestRun);
}

}  // namespace

CacheInsertion::Side::Side(const ops::CacheInsertion::Side& side)
    : given_(side.tokens.dtype),
      stored_(side.stored),
      is_scaled_(side.is_scaled()),
      block_stride_(side.cache_strides[0] * size_of(stored_)),
      slot_stride_(side.cache_strides[1] * size_of(stored_)),
      token_stride_(side.token_strides[0] * size_of(given_)),
      widen_(HOTOPS_FOR_ACTIVE_ISA(converter)(DType::kFloat32, given_)),
      narrow_(HOTOPS_FOR_ACTIVE_ISA(narrow_for_cache)),
      walk_(walk_of(side)),
      nanoseconds_((is_float8(stored_) ? 0.4 : 0.03 * size_of(given_)) * side.row.count() +
                   5.0 * walk_.steps()) {}

void CacheInsertion::Side::store(const Addresses& addresses, int64_t block, int64_t offset,
                                 int64_t token) const {
  auto* const to =
      static_cast<std::byte*>(addresses.cache) + block * block_stride_ + offset * slot_stride_;
  const auto* const from = static_cast<const std::byte*>(addresses.tokens) + token * token_stride_;
  const auto* const scales = static_cast<const float*>(addresses.scales);
  const int64_t to_stride = walk_.stride_in_run(0), from_stride = walk_.stride_in_run(1);
  const int64_t scale_stride = walk_.stride_in_run(2);
  walk_.visit(0, walk_.steps(), [&](const Walk::Offsets& at, int64_t length, int64_t) {
    if (ops::is_cached_unchanged(given_, stored_)) {
      return copy_run(to + at[0], to_stride, from + at[1], from_stride, length, stored_);
    }
    const int64_t alike = scale_stride == 0 ? length : 1;
    for (int64_t i = 0; i < length; i += alike) {
      narrow_run(to + at[0] + i * to_stride, from + at[1] + i * from_stride, alike,
                 is_scaled_ ? scales[at[2] + i * scale_stride] : 1);
    }
  });
}

void CacheInsertion::Side::narrow_run(std::byte* to, const std::byte* from, int64_t length,
                                      float scale) const {
  const int64_t to_stride = walk_.stride_in_run(0), from_stride = walk_.stride_in_run(1);
  alignas(float) std::byte dense[kLongestRun * sizeof(float)], wide[kLongestRun * sizeof(float)],
      narrow[kLongestRun * sizeof(Half)];
  if (from_stride != size_of(given_)) {
    copy_run(dense, size_of(given_), from, from_stride, length, given_);
    from = dense;
  }
  if (given_ != DType::kFloat32) {
    widen_(wide, DType::kFloat32, from, given_, length);
    from = wide;
  }
  const bool is_dense = to_stride == size_of(stored_);
  narrow_(is_dense ? to : narrow, stored_, reinterpret_cast<const float*>(from), length, scale);
  if (!is_dense) copy_run(to, to_stride, narrow, size_of(stored_), length, stored_);
}

CacheInsertion::CacheInsertion(const ops::CacheInsertion& insertion)
    : tokens_(insertion.slots.shape[0]),
      block_size_(insertion.block_size),
      slots_(insertion.slots, INT64_MIN, insertion.blocks * block_size_),
      keys_(insertion.sides[0]),
      values_(insertion.sides[1]),
      effort_{tokens_ * (keys_.nanoseconds() + values_.nanoseconds())} {}

void CacheInsertion::run(const void* slot_mapping, const Addresses& keys,
                         const Addresses& values) const {
  const int64_t* const slots = slots_.take(slot_mapping);
  // Tasks divide the blocks, not the tokens, so that tokens with one slot stay in order.
  const int tasks = effort_.threads();
  parallel_for(tasks, tasks, [&](int64_t task, int) {
    for (int64_t token = 0; token < tokens_; ++token) {
      const int64_t slot = slots[token];
      if (slot < 0 || slot / block_size_ % tasks != task) continue;
      keys_.store(keys, slot / block_size_, slot % block_size_, token);
      values_.store(values, slot / block_size_, slot % block_size_, token);
    }
  });
}

}  // namespace hotops::cpu
