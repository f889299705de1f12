#include "schemas/sigmoid.h"

#include "backends/library/calls.h"
#include "backends/library/composition.h"

namespace hotops::library {
namespace {

using Op = ops::Sigmoid;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    map_into(composer[spec.out], Primitive::kSigmoid, {composer[spec.input]});
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
