#include "schemas/reshape_and_cache_flash.h"

#include "ops/cache_insertion.h"
#include "ops/checks.h"

namespace hotops::ops {
namespace {

void expect_cache_for(const Operand& cache, const Operand& tokens) {
  expect_rank(cache, 4);
  expect_length(cache, 2, tokens.shape[1], tokens);
  expect_length(cache, 3, tokens.shape[2], tokens);
}

}  // namespace

void ReshapeAndCacheFlash::check(const Spec& spec) {
  expect_cache_for(spec.key_cache, spec.key);
  expect_cache_for(spec.value_cache, spec.value);
  for (int axis : {0, 1}) {
    expect_length(spec.value_cache, axis, spec.key_cache.shape[axis], spec.key_cache);
  }
  check_insertion(CacheInsertion(spec));
}

}  // namespace hotops::ops
