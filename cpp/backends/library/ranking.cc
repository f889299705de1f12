#include "backends/library/ranking.h"

#include "backends/library/arithmetic.h"
#include "backends/library/tables.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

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

Value at(const Value& matrix, const Value& places) {
  return places ? gather(reshaped(matrix, {matrix.count()}), places) : matrix;
}

}  // namespace

// A stable sort for each digit.
Ranking::Ranking(const Value& x, bool largest_first) {
  expect_indexable(x.count());
  starts_ = arange(*x.composer, x.shape[0]).unsqueezed(1) * x.shape[1];
  for (const Value& digit : digits_of(dense(x))) {
    // With 0, either zero gives +0.
    const Value keys = largest_first ? 0 + widened(digit) : 0 - widened(digit);
    const Value moves = sort_rows(at(keys, places_)).order + starts_;
    places_ = places_ ? at(places_, moves) : moves;
  }
}

Value Ranking::columns(int64_t count) const { return places_.sliced(1, 0, count) - starts_; }

Value Ranking::pick(const Value& matrix, int64_t count) const {
  return at(matrix, places_.sliced(1, 0, count));
}

}  // namespace hotops::library
