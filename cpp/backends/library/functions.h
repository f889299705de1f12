#pragma once

// The functions that a formula may call, as calls of a vendor's library.

#include "backends/library/arithmetic.h"
#include "backends/library/words.h"

namespace hotops::library::functions {

using library::operator*;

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
inline Float fma(const Float& a, const Float& b, const Float& c) {
  if (a.primitive != Primitive::kFill) return fma(constant(a, 1), a * b, c);
  return {a.composer, Primitive::kAdd, {c.value(), b.value()}, a.number};
}
inline Float relu(const Float& x) {
  const Value wide = widened(x.value()), zero = constant(x, 0).value();
  return {x.composer, Primitive::kSelect, {wide < zero, zero, wide}};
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

}  // namespace hotops::library::functions
