#pragma once

// The functions that a formula may call, as calls of a vendor's library.

#include "backends/library/arithmetic.h"
#include "backends/library/words.h"

namespace hotops::library::functions {

using library::operator*, library::operator/;

// A float whose last call has not been added, so that it may write the output itself.
struct Float {
  static Float of(const Value& x) { return {x.composer, Primitive::kCopy, {x}}; }

  Value value() const {
    if (primitive == Primitive::kFill) return composer->constant(DType::kFloat32, number);
    if (primitive == Primitive::kCopy) return inputs[0];
    return map(DType::kFloat32, primitive, inputs, {number});
  }
  void store(const Value& out) const {
    if (primitive == Primitive::kFill || primitive == Primitive::kCopy) return assign(out, value());
    map_into(out, primitive, inputs, {number});
  }
  Float through(Primitive next) const { return {composer, next, {value()}}; }

  Composer* composer;
  Primitive primitive;
  std::vector<Value> inputs;
  Scalar number = {};
};

inline Float constant(const Float& x, Scalar value) {
  return {x.composer, Primitive::kFill, {}, value};
}
inline Float operator*(const Float& a, const Float& b) {
  return {a.composer, Primitive::kMul, {a.value(), b.value()}};
}
inline Float operator/(const Float& a, const Float& b) {
  return {a.composer, Primitive::kDivide, {a.value(), b.value()}};
}
inline Float fma(const Float& a, const Float& b, const Float& c) {
  if (a.primitive != Primitive::kFill) return fma(constant(a, 1), a * b, c);
  return {a.composer, Primitive::kAdd, {c.value(), b.value()}, a.number};
}
inline Float relu(const Float& x) {
  const Value wide = widened(x.value()), zero = constant(x, 0).value();
  return {x.composer, Primitive::kSelect, {wide < zero, zero, wide}};
}
// `bound` where `is_beyond`, or where it is NaN itself.
inline Float bounded(const Value& x, const Value& bound, const Value& is_beyond) {
  return {
      x.composer, Primitive::kSelect, {equal(bound, bound), select(is_beyond, bound, x), bound}};
}
inline Float at_least(const Float& x, const Float& bound) {
  const Value wide = widened(x.value()), low = widened(bound.value());
  return bounded(wide, low, wide < low);
}
inline Float at_most(const Float& x, const Float& bound) {
  const Value wide = widened(x.value()), high = widened(bound.value());
  return bounded(wide, high, high < wide);
}
inline Float exp(const Float& x) { return x.through(Primitive::kExp); }
inline Float tanh(const Float& x) { return x.through(Primitive::kTanh); }
inline Float sigmoid(const Float& x) { return x.through(Primitive::kSigmoid); }
inline Float silu(const Float& x) { return x.through(Primitive::kSilu); }
inline Float gelu(const Float& x) { return x.through(Primitive::kGelu); }
inline Float gelu_tanh(const Float& x) { return x.through(Primitive::kGeluTanh); }

// An integer of the dtype of `like`. Only one of 64 bits has a high word.
struct Integer {
  static Integer of(const Value& x) {
    return {x, size_of(x.dtype) == 8 ? Words::of(x) : Words{low_word(x), {}}};
  }

  Integer with(Scalar low, Scalar high) const {
    const auto word = [&](Scalar value) { return like.composer->constant(DType::kInt32, value); };
    return {like, Words{word(low), size_of(like.dtype) == 8 ? word(high) : Value{}}};
  }
  Words words() const { return *(value ? value : with(1, 0).value); }
  void store(const Value& out) const {
    const Words result = words();
    result.high ? result.store(out) : assign(out, result.low);
  }

  Value like;
  std::optional<Words> value = {};  // none for 1, by which a product needs no call
};

inline Integer constant(const Integer& x, int64_t value) {
  return value == 1 ? Integer{x.like} : x.with(word_of(value, 0), word_of(value, 1));
}
inline Integer operator*(const Integer& a, const Integer& b) {
  if (!a.value || !b.value) return a.value ? a : b;
  return {a.like, a.value->high ? *a.value * *b.value : Words{a.value->low * b.value->low, {}}};
}
inline Integer fma(const Integer& a, const Integer& b, const Integer& c) {
  const Words term = (a * b).words(), rest = c.words();
  return {a.like, rest.high ? rest + term : Words{rest.low + term.low, {}}};
}
inline Integer relu(const Integer& x) {
  if (!has_sign(x.like.dtype)) return x;
  const auto [low, high] = x.words();
  if (!high) return {x.like, Words{maximum(low, 0), {}}};
  const Value is_negative = high < 0;
  return {x.like, Words{select(is_negative, 0, low), select(is_negative, 0, high)}};
}
inline Value is_less(const Integer& a, const Integer& b) {
  const Words left = a.words(), right = b.words();
  const auto less = [](const Value& x, const Value& y, bool is_signed) {
    return is_signed ? x < y : unsigned_order(x) < unsigned_order(y);
  };
  const DType dtype = a.like.dtype;
  if (!left.high) return less(left.low, right.low, dtype != DType::kUInt32);
  return 0 < select(equal(left.high, right.high), select(less(left.low, right.low, false), 1, 0),
                    select(less(left.high, right.high, has_sign(dtype)), 1, 0));
}
inline Integer bounded(const Integer& x, const Integer& bound, const Value& is_beyond) {
  const Words own = x.words(), other = bound.words();
  return {x.like, Words{select(is_beyond, other.low, own.low),
                        own.high ? select(is_beyond, other.high, own.high) : Value{}}};
}
inline Integer at_least(const Integer& x, const Integer& bound) {
  return bounded(x, bound, is_less(x, bound));
}
inline Integer at_most(const Integer& x, const Integer& bound) {
  return bounded(x, bound, is_less(bound, x));
}

}  // namespace hotops::library::functions
