#pragma once

// Integers of any dtype as int32 words, which is all that vendors compute in.

#include "backends/library/composer.h"

namespace hotops::library {

// The low 32 bits of an integer or bool, which a narrower one is extended to.
Value low_word(const Value& x);

// 64 bits. Arithmetic wraps.
struct Words {
  static Words of(const Value& x);
  // Into an integer, which keeps the bits that it has room for.
  void store(const Value& to) const;

  Value low, high;
};

Words operator+(const Words& a, const Words& b);
Words operator*(const Words& a, const Words& b);

// The top 16 bits of an int32, from 0 to 65535.
Value high_half(const Value& word);

// An int32 that ranks as `word` would without its sign.
Value unsigned_order(const Value& word);

// Word 0 or 1 of `bits`, as the number that fills an int32.
inline double word_of(uint64_t bits, int index) { return static_cast<int32_t>(bits >> 32 * index); }

}  // namespace hotops::library
