#include "backends/library/words.h"

#include "backends/library/arithmetic.h"

namespace hotops::library {
namespace {

using enum DType;

Value low_half(const Value& word) { return low_word(word.part(kUInt16)); }

// The high word of the unsigned product.
Value high_product(const Value& a, const Value& b) {
  const Value a0 = low_half(a), a1 = high_half(a), b0 = low_half(b), b1 = high_half(b);
  const Value left = a1 * b0, right = a0 * b1;
  const Value middle = high_half(a0 * b0) + low_half(left) + low_half(right);
  return a1 * b1 + high_half(left) + high_half(right) + high_half(middle);
}

}  // namespace

Value low_word(const Value& x) {
  if (size_of(x.dtype) == 4) return x.part(kInt32);
  if (size_of(x.dtype) == 8) return compact(x.part(kInt32, 0));
  if (x.dtype == kBool) return select(equal(low_word(x.part(kUInt8)), 0), 0, 1);
  if (x.dtype != kUInt16) return map(kInt32, Primitive::kCast, {x});
  const Value distinct = x.without_repeats();
  const Value word = filled(*x.composer, kInt32, distinct.shape, 0);
  assign(word.part(kInt16), distinct.part(kInt16));
  return word.broadcast(x.shape);
}

Words Words::of(const Value& x) {
  const Value low = low_word(x);
  if (size_of(x.dtype) == 8) return {low, compact(x.part(kInt32, 1))};
  if (!has_sign(x.dtype)) return {low, x.composer->constant(kInt32, 0).broadcast(x.shape)};
  return {low, select(low < 0, -1, 0)};
}

void Words::store(const Value& to) const {
  if (size_of(to.dtype) <= 4) return assign(to, low.part(to.dtype));
  assign(to.part(kInt32, 0), low);
  assign(to.part(kInt32, 1), high);
}

Words operator+(const Words& a, const Words& b) {
  const Value low = a.low + b.low;
  return {low, a.high + b.high + select(unsigned_order(low) < unsigned_order(a.low), 1, 0)};
}

Words operator*(const Words& a, const Words& b) {
  return {a.low * b.low, high_product(a.low, b.low) + a.low * b.high + a.high * b.low};
}

Value high_half(const Value& word) { return low_word(word.part(kUInt16, 1)); }

Value unsigned_order(const Value& word) { return word ^ INT32_MIN; }

}  // namespace hotops::library
