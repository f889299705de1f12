#pragma once

#include "backends/simt/kernels/cache_insertion.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/units.h"
#include "backends/simt/layout/words.h"
#include "ops/cache_insertion.h"
#include "ops/cache_rounding.h"

namespace hotops::simt {

inline CacheInsertion::Side plan_side(const ops::CacheInsertion::Side& side, const Operand& slots) {
  // Words are planned as if the cache were as wide as the tokens.
  const int64_t wide = size_of(side.tokens.dtype), narrow = size_of(side.stored);
  const int doublings = size_log2(side.tokens.dtype) - size_log2(side.stored);
  const Shape &to = side.cache_strides, &from = side.token_strides;
  const Axes axes =
      Axes::row_major({slots.shape[0], side.row[0], side.row[1], side.row[2]},
                      {{0, to[2] * wide, to[3] * wide, to[4] * wide},
                       {from[0] * wide, from[1] * wide, from[2] * wide, from[3] * wide},
                       {byte_strides(slots, 1)[0], 0, 0, 0},
                       {0, side.scale_stride, 0, 0}});
  const int64_t page_stride = to[0] * narrow, slot_stride = to[1] * narrow;
  const Words words(axes, side.tokens.dtype,
                    alignment_after(side.cache.alignment, page_stride | slot_stride) + doublings,
                    side.tokens.alignment);
  return {nullptr, nullptr, nullptr, page_stride, slot_stride, words.bytes, words.axes.map<4, 4>()};
}

template <class Op>
class CacheInsertionPlan {
 public:
  explicit CacheInsertionPlan(const typename Op::Spec& spec) {
    const ops::CacheInsertion insertion(spec);
    const auto& [keys, values] = insertion.sides;
    const bool narrows = !ops::is_cached_unchanged(keys.tokens.dtype, keys.stored);
    launch_ = {cache_insertion_kernel(narrows), kUnitThreads};
    params_ = {nullptr,
               insertion.slots.dtype,
               keys.tokens.dtype,
               keys.stored,
               insertion.blocks * insertion.block_size,
               Divisor::of(insertion.block_size),
               {plan_side(keys, insertion.slots), plan_side(values, insertion.slots)}};
    scales_keys_ = keys.is_scaled();
    scales_values_ = values.is_scaled();
  }

  void run(const typename Op::Args& args) const {
    CacheInsertion params = params_;
    auto& [keys, values] = params.sides;
    params.slots = static_cast<const char*>(args.slot_mapping);
    keys.cache = static_cast<char*>(args.key_cache);
    keys.tokens = static_cast<const char*>(args.key);
    values.cache = static_cast<char*>(args.value_cache);
    values.tokens = static_cast<const char*>(args.value);
    if (scales_keys_) keys.scales = static_cast<const float*>(args.k_scale);
    if (scales_values_) values.scales = static_cast<const float*>(args.v_scale);
    launch_(blocks_for_units(keys.words.count) + blocks_for_units(values.words.count), args.stream,
            params);
  }

 private:
  Launch<CacheInsertion> launch_;
  CacheInsertion params_;
  bool scales_keys_, scales_values_;
};

}  // namespace hotops::simt
