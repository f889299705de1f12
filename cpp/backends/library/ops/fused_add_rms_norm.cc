#include "schemas/fused_add_rms_norm.h"

#include "backends/library/calls.h"
#include "backends/library/composition.h"
#include "backends/library/moves.h"

namespace hotops::library {
namespace {

using Op = ops::FusedAddRmsNorm;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value x = composer[spec.input], residual = composer[spec.residual];
    const int64_t width = x.shape[-1];
    const Value weight =
        spec.weight ? composer[spec.weight] : filled(composer, x.dtype, {width}, 1);
    const Scalars epsilon{Scalar::of_run(0)};
    const auto rows = x.viewed({x.count() / width, width});
    const auto sums = residual.viewed({x.count() / width, width});
    if (rows && sums && x.dtype == residual.dtype) {
      const std::array in_place{*rows, *sums, *rows, *sums, weight};
      if (takes(Primitive::kAddRmsNorm, in_place)) {
        return composer.append(Primitive::kAddRmsNorm, in_place, epsilon);
      }
    }
    map_into(residual, Primitive::kAdd, {residual, x}, {1});
    along_rows(x, Primitive::kRmsNorm, residual, {weight}, epsilon);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
