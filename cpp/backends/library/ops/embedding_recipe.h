#pragma once

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/tables.h"
#include "backends/library/words.h"

namespace hotops::library {

// Of `embedding` and of `unpack_rows`, since a packed weight is a plain copy here.
struct EmbeddingRecipe {
  static void compose(Composer& composer, const auto& spec) {
    const Value weight = composer[spec.weight], out = composer[spec.out];
    const Index index = Index::into(weight.shape[0], composer[spec.input]);
    const Value rows = gather(weight, index.safe), exists = index.is_valid.unsqueezed(-1);
    if (size_of(weight.dtype) == 1) {  // all bits set are a NaN in float8, and in blocks
      return assign(out.part(DType::kUInt8),
                    select(exists, low_word(rows.part(DType::kUInt8)), -1));
    }
    map_into(out, Primitive::kSelect, {exists, rows, filled(composer, weight.dtype, {}, NAN)});
  }
};

}  // namespace hotops::library
