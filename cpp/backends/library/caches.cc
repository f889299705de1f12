#include "backends/library/caches.h"

#include <cmath>

#include "backends/library/arithmetic.h"
#include "ops/cache_rounding.h"

namespace hotops::library {
namespace {

Value laid_out(Value value, Shape shape, const Shape& row, const Shape& strides) {
  for (const int64_t length : row) shape.push_back(length);
  value.shape = shape;
  value.strides = strides;
  for (int axis = 0; axis < shape.rank(); ++axis) value.strides[axis] *= shape[axis] > 1;
  return value;
}

}  // namespace

void store_in_cache(const Scatter& scatter, const Value& cache, const Value& rows,
                    const Value& scales) {
  if (cache.empty()) return;
  if (ops::is_cached_unchanged(rows.dtype, cache.dtype)) return scatter.store(cache, rows);
  Value wide = scales ? widened(rows) / scales : widened(rows);
  const double overflow = ops::cache_overflow(cache.dtype);
  const Value fits = (-overflow < wide) & (wide < overflow);
  // The cast to e4m3 clamps by itself.
  constexpr double kLargestE5M2 = 57344;
  if (cache.dtype == DType::kFloat8E5M2) wide = minimum(maximum(wide, -kLargestE5M2), kLargestE5M2);
  const DType bits = is_float8(cache.dtype) ? DType::kInt8 : cache.dtype;
  scatter.store(cache.part(bits), converted(select(fits, wide, NAN), cache.dtype).part(bits));
}

void insert(Composer& composer, const ops::CacheInsertion& insertion) {
  const int64_t block_size = insertion.block_size, slots = insertion.blocks * block_size;
  const int64_t tokens = insertion.slots.shape[0];
  if (slots == 0 || tokens == 0) return;
  const Index slot = Index::into(slots, composer[insertion.slots]);
  const Value block = slot.safe / block_size;
  const Scatter scatter({block, slot.safe - block * block_size}, slot.is_valid);
  for (const ops::CacheInsertion::Side& side : insertion.sides) {
    const Value cache = laid_out(composer[side.cache].part(side.stored),
                                 {insertion.blocks, block_size}, side.row, side.cache_strides);
    const Value rows = laid_out(composer[side.tokens], {tokens}, side.row, side.token_strides);
    const Value scales =
        side.is_scaled() ? laid_out(composer[side.scales], {}, side.row, {side.scale_stride, 0, 0})
                         : Value{};
    store_in_cache(scatter, cache, rows, scales);
  }
}

}  // namespace hotops::library
