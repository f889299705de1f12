#include "schemas/reshape_and_cache_flash.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/tables.h"

namespace hotops::library {
namespace {

using Op = ops::ReshapeAndCacheFlash;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const int64_t block_size = spec.key_cache.shape[1], tokens = spec.slot_mapping.shape[0];
    const int64_t slots = spec.key_cache.shape[0] * block_size;
    if (slots == 0 || tokens == 0) return;
    const Index slot = Index::into(slots, composer[spec.slot_mapping]);
    const Value block = slot.safe / block_size;
    const Scatter scatter({block, slot.safe - block * block_size}, slot.is_valid);
    const auto store = [&](const Operand& cache, const Operand& rows) {
      scatter.store(composer[cache], converted(composer[rows].sliced(0, 0, tokens), cache.dtype));
    };
    store(spec.key_cache, spec.key);
    store(spec.value_cache, spec.value);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
