#include "schemas/embedding.h"

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/tables.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

using Op = ops::Embedding;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value weight = composer[spec.weight], out = composer[spec.out];
    const Index index = Index::into(weight.shape[0], composer[spec.input]);
    const Value rows = gather(weight, index.safe), exists = index.is_valid.unsqueezed(-1);
    if (!is_float(weight.dtype)) return assign(out, select(exists, low_word(rows), -1));
    map_into(out, Primitive::kSelect, {exists, rows, filled(composer, weight.dtype, {}, NAN)});
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
