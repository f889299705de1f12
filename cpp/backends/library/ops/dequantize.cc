#include "schemas/dequantize.h"

#include "backends/library/blocks.h"
#include "backends/library/composition.h"
#include "backends/library/moves.h"
#include "ops/block_checks.h"

namespace hotops::library {
namespace {

using Op = ops::Dequantize;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    assign(composer[spec.out], dequantized(composer[spec.blocks], ops::block_format(spec.format)));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
