#include "schemas/reshape_and_cache.h"

#include "ops/cache_insertion.h"
#include "ops/checks.h"

namespace hotops::ops {

void ReshapeAndCache::check(const Spec& spec) {
  const Shape& keys = spec.key_cache.shape;
  expect_length(spec.key_cache, 1, spec.key.shape[1], spec.key);
  int64_t size;
  if (__builtin_mul_overflow(keys[2], keys[4], &size) || size != spec.key.shape[2]) {
    refuse_shape(spec.key_cache, "axes 2 and 4 to multiply to the head size ", spec.key.shape[2],
                 " of ", spec.key.name);
  }
  expect_shape(spec.value_cache, {keys[0], keys[1], spec.value.shape[2], keys[3]});
  check_insertion(CacheInsertion(spec));
}

}  // namespace hotops::ops
