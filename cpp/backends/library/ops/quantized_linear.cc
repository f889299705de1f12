#include "schemas/quantized_linear.h"

#include "backends/library/blocks.h"
#include "backends/library/composition.h"
#include "backends/library/epilogue.h"
#include "backends/library/product.h"
#include "ops/block_checks.h"

namespace hotops::library {
namespace {

using Op = ops::QuantizedLinear;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const ops::Epilogue epilogue(spec);
    const Value blocks = composer[spec.blocks], input = widened(composer[spec.input]);
    const int64_t n = blocks.shape[0], k = input.shape[-1],
                  rows = spec.out.shape.first(spec.out.rank() - 1).count();
    const Value x = reshaped(input, {1, rows, k});
    const Value sums = composer.temporary(DType::kFloat32, {1, rows, n});
    const int64_t piece = greater(kMostFloatWeights / greater(k, 1), 1);
    for (int64_t first = 0; first < n; first += piece) {
      const int64_t count = lesser(piece, n - first);
      const Value weight =
          dequantized(blocks.sliced(0, first, count), ops::block_format(spec.format));
      assign(sums.sliced(2, first, count), matmul(x, weight.swapped(0, 1).unsqueezed(0)));
    }
    const Value shaped = *sums.viewed(epilogue.sums().shape);
    finish(epilogue, spec.bias ? shaped + composer[spec.bias] : shaped);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
