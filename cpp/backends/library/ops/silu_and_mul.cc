#include "schemas/silu_and_mul.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"

namespace hotops::library {
namespace {

using Op = ops::SiluAndMul;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value x = composer[spec.input], out = composer[spec.out];
    const int64_t width = out.shape[-1], rows = out.count() / width;
    if (takes_dense(Primitive::kSwiGlu, {like(out, {rows, width}), like(x, {rows, 2 * width})})) {
      return along_rows(out, Primitive::kSwiGlu, x);
    }
    const Value both = widened(x);
    const Value gates = map(DType::kFloat32, Primitive::kSilu, {both.sliced(-1, 0, width)});
    map_into(out, Primitive::kMul, {gates, both.sliced(-1, width, width)});
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
