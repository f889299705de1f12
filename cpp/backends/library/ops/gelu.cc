#include "schemas/gelu.h"

#include "backends/library/calls.h"
#include "backends/library/composition.h"

namespace hotops::library {
namespace {

using Op = ops::Gelu;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Primitive gelu = spec.approximate == "tanh" ? Primitive::kGeluTanh : Primitive::kGelu;
    map_into(composer[spec.out], gelu, {composer[spec.input]});
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
