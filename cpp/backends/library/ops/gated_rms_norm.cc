#include "schemas/gated_rms_norm.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"

namespace hotops::library {
namespace {

using Op = ops::GatedRmsNorm;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value normed = composer.temporary(DType::kFloat32, spec.out.shape);
    along_rows(normed, Primitive::kRmsNorm, widened(composer[spec.input]),
               {widened(composer[spec.weight])}, {Scalar::of_run(0)});
    const Primitive activation = spec.activation == "silu" ? Primitive::kSilu : Primitive::kSigmoid;
    assign(composer[spec.out], normed * map(DType::kFloat32, activation, {composer[spec.gate]}));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
