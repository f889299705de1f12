#include "schemas/topk.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/tables.h"
#include "backends/library/words.h"
#include "ops/checks.h"

namespace hotops::library {
namespace {

using Op = ops::Topk;

// Numbers that float32 holds exactly and that together rank `x`, the least significant first.
std::vector<Value> digits_of(const Value& x) {
  if (is_float(x.dtype)) {
    const Value wide = widened(x), is_number = equal(wide, wide);
    return {select(is_number, wide, 0), select(is_number, 0, 1)};
  }
  if (size_of(x.dtype) < 4) return {low_word(x)};
  std::vector<Value> words{low_word(x)};
  if (size_of(x.dtype) == 8) words.push_back(Words::of(x).high);
  if (has_sign(x.dtype)) words.back() = unsigned_order(words.back());
  std::vector<Value> digits;
  for (const Value& word : words) {
    digits.push_back(low_word(word.part(DType::kUInt16)));
    digits.push_back(high_half(word));
  }
  return digits;
}

struct Recipe {
  // A stable sort for each digit. Places count through all the rows.
  static void compose(Composer& composer, const Op::Spec& spec) {
    const int axis = ops::normalize_axis("dim", spec.dim, spec.input);
    const Value input = rows_along(composer[spec.input], axis),
                values = rows_along(composer[spec.values], axis);
    const int64_t count = input.count(), length = input.shape[-1];
    expect_indexable(count);
    const Value x = dense(reshaped(input, {count / length, length}));
    const Value starts = arange(composer, count / length).unsqueezed(1) * length;
    const auto at = [&](const Value& table, const Value& places) {
      return places ? gather(reshaped(table, {count}), places) : table;
    };
    Value order;
    for (const Value& digit : digits_of(x)) {
      // With 0, either zero gives +0.
      const Value keys = spec.largest ? 0 + widened(digit) : 0 - widened(digit);
      const Value moves = sort_rows(at(keys, order)).order + starts;
      order = order ? at(order, moves) : moves;
    }
    const Value best = order.sliced(1, 0, spec.k);
    assign(values, reshaped(at(x, best), values.shape));
    assign(rows_along(composer[spec.indices], axis), reshaped(best - starts, values.shape));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
