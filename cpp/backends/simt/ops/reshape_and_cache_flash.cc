#include "schemas/reshape_and_cache_flash.h"
#include "backends/simt/backend.h"
#include "backends/simt/kernels/cache_insertion.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/units.h"
#include "backends/simt/layout/words.h"

namespace hotops::simt {
namespace {

CacheInsertion::Side side_of(const Operand& cache, const Operand& tokens, const Operand& slots) {
  const Shape strides = byte_strides(cache, 4);
  // Words are planned as if the cache were as wide as the tokens.
  const int doublings = cache.dtype != tokens.dtype;
  const Axes axes = Axes::row_major({slots.shape[0], tokens.shape[1], tokens.shape[2]},
                                    {{0, strides[2] << doublings, strides[3] << doublings},
                                     byte_strides(tokens, 3),
                                     {byte_strides(slots, 1)[0], 0, 0}});
  const Words words(axes, tokens.dtype,
                    alignment_after(cache.alignment, strides[0] | strides[1]) + doublings,
                    tokens.alignment);
  return {nullptr, nullptr, strides[0], strides[1], words.bytes, words.axes.map<3, 3>()};
}

class ReshapeAndCacheFlash {
 public:
  explicit ReshapeAndCacheFlash(const ops::ReshapeAndCacheFlash::Spec& spec)
      : launch_(cache_insertion_kernel(), kUnitThreads),
        params_{nullptr,
                spec.slot_mapping.dtype,
                spec.key_cache.dtype == spec.key.dtype ? DType::kNone : spec.key_cache.dtype,
                spec.key_cache.shape.first(2).count(),
                Divisor::of(spec.key_cache.shape[1]),
                {side_of(spec.key_cache, spec.key, spec.slot_mapping),
                 side_of(spec.value_cache, spec.value, spec.slot_mapping)}} {}

  void run(const ops::ReshapeAndCacheFlash::Args& args) const {
    CacheInsertion params = params_;
    auto& [keys, values] = params.sides;
    params.slots = static_cast<const char*>(args.slot_mapping);
    keys.cache = static_cast<char*>(args.key_cache);
    keys.tokens = static_cast<const char*>(args.key);
    values.cache = static_cast<char*>(args.value_cache);
    values.tokens = static_cast<const char*>(args.value);
    launch_(blocks_for_units(keys.words.count) + blocks_for_units(values.words.count), args.stream,
            params);
  }

 private:
  Launch<CacheInsertion> launch_;
  CacheInsertion params_;
};

const DeviceRegistration<ops::ReshapeAndCacheFlash, ReshapeAndCacheFlash> registration;

}  // namespace
}  // namespace hotops::simt
