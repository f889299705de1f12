#include "schemas/grouped_linear.h"

#include "backends/library/blocks.h"
#include "backends/library/composition.h"
#include "backends/library/epilogue.h"
#include "backends/library/product.h"
#include "backends/library/segments.h"
#include "backends/library/tables.h"
#include "ops/block_checks.h"
#include "ops/grouped_linear.h"

namespace hotops::library {
namespace {

using Op = ops::GroupedLinear;

// Each expert's rows are cut into tiles of the average count, and each tile gathers its weight. So
// whatever the routing, at most twice the needed products are made.
struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value input = composer[spec.input], weights = composer[spec.weights];
    const Value out = composer[spec.out];
    const int64_t rows = input.shape[0], k = input.shape[1];
    const int64_t experts = weights.shape[0], n = weights.shape[1];
    if (experts == 0) return fill(out, 0);
    const Segments segments(composer[spec.offsets], rows);
    const int64_t size = ceil_div(rows, experts);
    const Tiles tiles(segments, size);
    const Value members = minimum(tiles.firsts.unsqueezed(1) + arange(composer, size), rows - 1);

    const Value products = composer.temporary(DType::kFloat32, {tiles.count, size, n});
    const int64_t at_once = greater(kMostFloatWeights / greater(n * k, 1), 1);
    for (int64_t first = 0; first < tiles.count; first += at_once) {
      const int64_t count = lesser(at_once, tiles.count - first);
      Value own = gather(weights, tiles.owners.sliced(0, first, count));
      if (has_blocks(spec)) own = dequantized(own, ops::block_format(spec.format));
      const Value x = widened(gather(input, members.sliced(0, first, count)));
      assign(products.sliced(0, first, count), matmul(x, own.swapped(1, 2)));
    }
    Value sums = gather(*products.viewed({tiles.count * size, n}), tiles.places);
    if (spec.bias) sums = sums + gather(composer[spec.bias], segments.owners);
    assign(out, select(segments.is_inside.unsqueezed(1), gated(sums, ops::Epilogue(spec).gate), 0));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
