#include "ops/cache_insertion.h"

#include "ops/checks.h"

namespace hotops::ops {
namespace {

using Side = CacheInsertion::Side;

// For each of [blocks, block_size, heads, parts, elements], the cache's axis, if it has one.
constexpr int kAbsent = -1;
using Axes = int[5];
constexpr Axes kFlash = {0, 1, 2, kAbsent, 3};
constexpr Axes kPagedKeys = {0, 3, 1, 2, 4}, kPagedValues = {0, 3, 1, kAbsent, 2};

void check_dtypes(const Side& side) {
  const Operand &cache = side.cache, &tokens = side.tokens;
  if (side.stored != cache.dtype && cache.dtype != DType::kUInt8) {
    refuse_dtype(cache, side.stored, " or uint8, to suit 'kv_cache_dtype'");
  }
  if (is_float8(side.stored)) {
    if (tokens.dtype == DType::kFloat64) refuse_dtype(tokens, "float32, float16 or bfloat16");
  } else if (tokens.dtype != DType::kFloat32) {
    expect_dtype_of(cache, tokens);
  } else if (side.narrows() && !is_16_bit_float(cache.dtype)) {
    refuse_dtype(cache, "float32 like ", tokens.name, ", float16 or bfloat16");
  }
}

void check_scales(const Side& side) {
  if (!side.is_scaled()) return;
  expect_dtype(side.scales, DType::kFloat32);
  const Shape each{side.tokens.shape[1]};
  if (side.scales.shape.count() == 1 || side.scales.shape == each) return;
  refuse_shape(side.scales, "one element, or ", each);
}

}  // namespace

void CacheInsertion::describe(std::string_view kind) {
  const bool is_flash = sides[0].cache.rank() == 4;
  for (Side& side : sides) {
    const Operand& cache = side.cache;
    if (kind == "auto" && is_float8(cache.dtype)) {
      refuse_dtype(cache, "a wider float, or an fp8 kind for 'kv_cache_dtype'");
    }
    side.stored = kind == "auto"       ? cache.dtype
                  : kind == "fp8_e5m2" ? DType::kFloat8E5M2
                                       : DType::kFloat8E4M3;
    Shape shape;
    for (const int axis : is_flash ? kFlash : cache.rank() == 5 ? kPagedKeys : kPagedValues) {
      shape.push_back(axis == kAbsent ? 1 : cache.shape[axis]);
      side.cache_strides.push_back(axis == kAbsent ? 0 : cache.strides[axis]);
    }
    blocks = shape[0];
    block_size = shape[1];
    side.row = shape.last(3);
    const Shape& strides = side.tokens.strides;
    side.token_strides = {strides[0], strides[1], shape[3] > 1 ? shape[4] * strides[2] : 0,
                          shape[4] > 1 ? strides[2] : 0};
    if (side.is_scaled() && side.scales.rank() == 1) side.scale_stride = side.scales.strides[0];
  }
}

void check_insertion(const CacheInsertion& insertion) {
  const auto& [keys, values] = insertion.sides;
  check_dtypes(keys);
  expect_dtype_of(values.cache, keys.cache);
  for (int axis : {0, 1}) expect_length(values.tokens, axis, keys.tokens.shape[axis], keys.tokens);
  for (const Side& side : insertion.sides) check_scales(side);
  if (insertion.slots.shape[0] <= keys.tokens.shape[0]) return;
  refuse_shape(insertion.slots, "at most one slot for each of the ", keys.tokens.shape[0],
               " tokens");
}

}  // namespace hotops::ops
