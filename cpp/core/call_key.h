#pragma once

#include <cstdint>

#include "core/inline_array.h"
#include "core/layout.h"

namespace hotops {

// All that a plan may depend on, borrowed from a call. The operator is the cache's own index.
struct Signature {
  int implementation;
  int tensor_count;
  int setting_count;
  const Layout* layouts;
  const int64_t* settings;

  // Gives `visit` the key, one or two words at a time, until it returns false. Building, matching
  // and hashing all go through here, so they cannot disagree about what is in the key.
  template <class Visit>
  [[gnu::always_inline]] bool walk(Visit visit) const {
    if (!visit(uint64_t{static_cast<uint32_t>(implementation)} << 32 | tensor_count)) return false;
#pragma GCC unroll 4
    for (int slot = 0; slot < tensor_count; ++slot) {
      const Layout& layout = layouts[slot];
      if (!visit(layout.head)) return false;
      // Most tensors have at most two axes, and then no loop is entered.
      const int rank = layout.rank();
      if (rank == 0) continue;
      if (!visit(layout.shape[0], layout.strides[0])) return false;
      if (rank == 1) continue;
      if (!visit(layout.shape[1], layout.strides[1])) return false;
      for (int axis = 2; __builtin_expect(axis < rank, 0); ++axis) {
        if (!visit(layout.shape[axis], layout.strides[axis])) return false;
      }
    }
#pragma GCC unroll 4
    for (int word = 0; word < setting_count; ++word) {
      if (!visit(settings[word])) return false;
    }
    return true;
  }
};

// A Signature's words, owned. Each word says how many follow, so a match that stops at the first
// difference never runs off the end.
class CallKey {
 public:
  explicit CallKey(const Signature& signature) : words_(count_words(signature)) {
    uint64_t* next = words_.data();
    signature.walk([&](auto... words) {
      ((*next++ = words), ...);
      return true;
    });
  }

  [[gnu::always_inline]] bool matches(const Signature& signature) const {
    const uint64_t* next = words_.data();
    return signature.walk([&](auto... words) __attribute__((always_inline)) {
      return ((*next++ == static_cast<uint64_t>(words)) && ...);
    });
  }

  [[gnu::always_inline]] static uint64_t hash_of(const Signature& signature) {
    // The products do not depend on each other, so only a rotation and an add are serial.
    uint64_t hash = 0;
    signature.walk([&](uint64_t first, uint64_t second = 0) __attribute__((always_inline)) {
      hash = (hash << 23 | hash >> 41) + first * 0x9e3779b97f4a7c15 + second * 0xc2b2ae3d27d4eb4f;
      return true;
    });
    const __uint128_t mixed = static_cast<__uint128_t>(hash) * 0xd6e8feb86659fd93;
    return static_cast<uint64_t>(mixed) ^ static_cast<uint64_t>(mixed >> 64);
  }

 private:
  static size_t count_words(const Signature& signature) {
    size_t count = 0;
    signature.walk([&](auto... words) {
      count += sizeof...(words);
      return true;
    });
    return count;
  }

  InlineArray<uint64_t, 24> words_;
};

}  // namespace hotops
