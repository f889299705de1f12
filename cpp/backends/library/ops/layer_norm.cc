#include "schemas/layer_norm.h"

#include "backends/library/calls.h"
#include "backends/library/composition.h"
#include "backends/library/moves.h"

namespace hotops::library {
namespace {

using Op = ops::LayerNorm;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Shape row{spec.normalized_shape.count()};
    const auto affine = [&](const Operand& given, double absent) {
      return given ? reshaped(composer[given], row)
                   : filled(composer, spec.input.dtype, row, absent);
    };
    along_rows(composer[spec.out], Primitive::kLayerNorm, composer[spec.input],
               {affine(spec.weight, 1), affine(spec.bias, 0)}, {Scalar::of_run(0)},
               spec.normalized_shape.rank());
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
