#include "schemas/reshape_and_cache_flash.h"

#include "ops/attention_checks.h"

namespace hotops::ops {
namespace {

void expect_cache_for(const Operand& cache, const Operand& tokens) {
  expect_rank(cache, 4);
  expect_length(cache, 2, tokens.shape[1], tokens);
  expect_length(cache, 3, tokens.shape[2], tokens);
}

}  // namespace

void ReshapeAndCacheFlash::check(const Spec& spec) {
  if (spec.kv_cache_dtype != "auto") {
    fail(ErrorKind::kNotImplemented, "'kv_cache_dtype' is '", spec.kv_cache_dtype,
         "', expected 'auto': there are no fp8 caches");
  }
  expect_cache_dtype(spec.key_cache, spec.key);
  expect_dtype_of(spec.value_cache, spec.key_cache);
  expect_cache_for(spec.key_cache, spec.key);
  expect_cache_for(spec.value_cache, spec.value);
  for (int axis : {0, 1}) {
    expect_length(spec.value, axis, spec.key.shape[axis], spec.key);
    expect_length(spec.value_cache, axis, spec.key_cache.shape[axis], spec.key_cache);
  }
  if (spec.slot_mapping.shape[0] > spec.key.shape[0]) {
    refuse_shape(spec.slot_mapping, "at most one slot for each of the ", spec.key.shape[0],
                 " tokens");
  }
}

}  // namespace hotops::ops
