#pragma once

#include <functional>

#include "backends/library/composition.h"
#include "backends/library/value.h"
#include "ops/attention.h"

namespace hotops::library {

// The keys that each query sees, as int32 that broadcast to [batch, queries].
struct Sight {
  // For the keys from `begin` up to `end`, through the window of `attention`.
  static Sight through(const ops::Attention& attention, const Value& begin, const Value& end,
                       const Value& position);

  Value first, last;  // either is absent if there is no limit
  Value position;
};

// Attention in float32, as ops::Attention defines it. Tensors have the axes [batch, heads, queries
// or keys, features], and absent ones have no effect.
struct AttentionParts {
  // Gives the keys or values of `count` entries of the batch.
  using Source = std::function<Value(int64_t begin, int64_t count)>;

  Value query = {};
  Source keys = {}, values = {};
  int64_t slots = 0;
  Sight sight = {};
  Value mask = {};
  Value slopes = {};
  Value out = {};
  Value log_sum_exp = {};
};

// The Choice that `attend` reads. `all_cached` is its number kCachedNumber.
Choice choose_attention(const ops::AttentionArguments& arguments);
constexpr int kScaleNumber = 0, kCachedNumber = 3;

void attend(const AttentionParts& parts, int variant);

// Throws unless int32 can hold the sum of any position and window.
void expect_short_enough(int64_t queries, int64_t slots);

// Of a tensor [batch, heads, keys, size].
AttentionParts::Source slices_of(const Value& tensor);

// Of a cache [pages, page size, heads, size] with a table [batch, columns] of any values. A page
// outside the cache reads as zeros.
AttentionParts::Source pages_of(const Value& cache, const Value& table);

}  // namespace hotops::library
