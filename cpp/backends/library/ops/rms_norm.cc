#include "schemas/rms_norm.h"

#include "backends/library/calls.h"
#include "backends/library/composition.h"

namespace hotops::library {
namespace {

using Op = ops::RmsNorm;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    along_rows(composer[spec.out], Primitive::kRmsNorm, composer[spec.input],
               {composer[spec.weight]}, {Scalar::of_run(0)});
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
