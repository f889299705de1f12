#include "schemas/dequantize.h"

#include "backends/library/blocks.h"
#include "backends/library/composition.h"
#include "backends/library/moves.h"
#include "ops/block_checks.h"

namespace hotops::library {
namespace {

using Op = ops::Dequantize;

// In halves, since the steps take several times the room of their result.
void dequantize(const Value& out, const Value& blocks, ops::BlockFormat format) {
  int axis = 0;
  while (axis < out.rank() - 1 && out.shape[axis] == 1) ++axis;
  if (axis == out.rank() - 1 || out.count() <= kMostFloatWeights) {
    return assign(out, dequantized(blocks, format));
  }
  const int64_t half = out.shape[axis] / 2, rest = out.shape[axis] - half;
  dequantize(out.sliced(axis, 0, half), blocks.sliced(axis, 0, half), format);
  dequantize(out.sliced(axis, half, rest), blocks.sliced(axis, half, rest), format);
}

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    dequantize(composer[spec.out], composer[spec.blocks], ops::block_format(spec.format));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
