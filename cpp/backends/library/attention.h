#pragma once

#include <functional>

#include "backends/library/composition.h"
#include "backends/library/tables.h"
#include "ops/attention.h"

namespace hotops::library {

// The keys that each query sees, as values that broadcast to [batch, queries].
struct Sight {
  // For the keys from `begin` up to `end`, through the window of `attention`.
  static Sight through(const ops::Attention& attention, const Value& begin, const Value& end,
                       const Value& position);

  Value first, last;  // either is absent if there is no limit
  Value position;
  Value if_blind = {};  // float32: the result without a key, which is NaN after a bad length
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
  // These broadcast to [batch, heads, queries, 1].
  Value slopes = {}, sinks = {}, key_scales = {}, value_scales = {};
  Value out = {};
  Value log_sum_exp = {};
};

// The Choice that `attend` reads, and in which `all_cached` is the number kCachedNumber.
Choice choose_attention(const ops::AttentionArguments& arguments);
constexpr int kScaleNumber = 0, kCachedNumber = 3;
constexpr int kCappedVariant = 1;

void attend(const AttentionParts& parts, bool is_capped);

// Scales that broadcast to [batch, kv_heads], as [batch or 1, heads or 1]. They may be absent.
Value by_query_head(const Value& scales, int64_t heads);
// [batch, heads] as [batch, heads, 1, 1]. It may be absent.
inline Value for_all_queries(const Value& x) { return x ? x.unsqueezed(-1).unsqueezed(-1) : x; }

// Throws unless int32 can hold the sum of any position and window.
void expect_short_enough(int64_t queries, int64_t slots);

// Of a tensor [batch, heads, keys, size].
AttentionParts::Source slices_of(const Value& tensor);

// A table [batch, columns] of any values, into caches [pages, page size, heads, size]. A page
// outside them reads as NaN.
class Pages {
 public:
  Pages(const Value& cache, const Value& table) : index_(Index::into(cache.shape[0], table)) {}

  AttentionParts::Source of(const Value& cache) const;

 private:
  Index index_;
};

}  // namespace hotops::library
