#include "backends/library/caches.h"

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/float8.h"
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
  if (rows.dtype == cache.dtype) return scatter.store(cache, rows);
  const Value wide = widened(rows);
  if (is_float8(cache.dtype)) {
    return scatter.store(cache.part(DType::kInt8),
                         saturated_float8(scales ? wide / scales : wide, cache.dtype));
  }
  const double overflow = ops::cache_overflow(cache.dtype);
  scatter.store(cache,
                converted(select((-overflow < wide) & (wide < overflow), wide, NAN), cache.dtype));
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
