#pragma once

#include <cstdint>

#include "core/arithmetic.h"
#include "core/dtype.h"

namespace hotops::ops {

constexpr int kMaxHeadSize = 576;

// Strides count elements and may be negative or 0. An absent tensor has the dtype kNone, and an
// axis that a tensor lacks has stride 0.
struct HeadStrides {
  constexpr explicit operator bool() const { return dtype != DType::kNone; }

  DType dtype = DType::kNone;
  int64_t sequence = 0;  // or page, in a paged cache
  int64_t token = 0;
  int64_t head = 0;
  int64_t element = 0;  // or key, in a mask
};

// Of an int32 or int64 tensor with an entry, or a row of them, for each sequence.
struct IndexStrides {
  constexpr explicit operator bool() const { return dtype != DType::kNone; }

  DType dtype = DType::kNone;
  int64_t sequence = 0;
  int64_t column = 0;
};

// What the three attention operators reduce to, for each sequence, query and head:
//   out = softmax(cap(scale * query . keys) + mask - slope * |position - slot|) @ values
// over the keys that the query sees. A sequence's keys lie in consecutive slots, and query i has
// the position i + (end slot - queries), or just i if `is_top_left`. Any length may be 0.
// The keys and values have one dtype: the query's, 16 bits under float32, or float8.
struct Attention {
  // Further than any key.
  static constexpr int64_t kUnlimited = int64_t{1} << 61;

  // Where the lengths of a sequence come from.
  enum class Lengths : uint8_t {
    kFixed,       // `queries` and `slots`
    kCumulative,  // `query_starts` and `key_starts`, along token axes that sequences share
    kCached,      // `queries`, and the slots from `left_padding` up to `cached` + `appended`
  };

  // A batch axis outside the sequence axis.
  struct OuterAxis {
    int64_t length, query, key, value, mask, out;
  };

  Lengths lengths = Lengths::kFixed;
  bool is_top_left = false;
  bool rotates_neighbours = false;  // else the two halves of the rotated part pair up
  int64_t sequences = 1;
  int64_t queries = 0;  // the length of the query's token axis
  int64_t slots = 0;    // the most keys that a sequence has room for
  int64_t heads = 1;
  int64_t heads_per_key = 1;
  int64_t heads_per_value = 1;
  int64_t key_size = 0;
  int64_t value_size = 0;
  int64_t window_left = kUnlimited;
  int64_t window_right = kUnlimited;  // 0 when causal

  // With a `page_table`, slot s is token s % page_size of page page_table[row, s / page_size]. The
  // row is that of `cache_rows`, else the sequence's number; without a table it indexes the cache.
  int64_t page_size = 0;
  int64_t pages = 0;
  int64_t rows = 0;

  HeadStrides query, key, value, out;
  HeadStrides mask;         // bool, where true is visible, or a float that is added
  HeadStrides slopes;       // float32
  HeadStrides log_sum_exp;  // float32
  // Any float, by head: one more score, which is neither scaled nor capped and has no value. It
  // counts in `log_sum_exp`, except for the tokens of a ragged batch that are in no sequence.
  HeadStrides sinks;
  // Only beside float8: float32 factors of the keys and the values, by sequence (not by row of the
  // cache) and by their own head. Either may be absent, which is 1.
  HeadStrides key_scales, value_scales;
  IndexStrides query_starts, key_starts, cached, left_padding, cache_rows, page_table;

  // Tokens that are stored from slot `cached` on, before attending. With tables of `rotary_rows`
  // positions, the new keys and the queries are first rotated from the position `cached` on; where
  // there is no window, all queries take that one position. They have the query's dtype, and
  // are narrowed as ops/cache_rounding.h says.
  int64_t appended = 0;
  int64_t rotary_pairs = 0;
  int64_t rotary_rows = 0;
  HeadStrides new_key, new_value, cosines, sines;

  int outer_rank = 0;
  OuterAxis outer[kMaxRank] = {};
};

// The addresses of one call. Those of absent tensors are ignored.
struct AttentionData {
  const void* query = nullptr;
  const void* key = nullptr;  // both are written when tokens are appended
  const void* value = nullptr;
  void* out = nullptr;
  void* log_sum_exp = nullptr;
  const void* mask = nullptr;
  const void* slopes = nullptr;
  const void* sinks = nullptr;
  const void* key_scales = nullptr;
  const void* value_scales = nullptr;
  const void* query_starts = nullptr;
  const void* key_starts = nullptr;
  const void* cached = nullptr;
  const void* left_padding = nullptr;
  const void* cache_rows = nullptr;
  const void* page_table = nullptr;
  const void* new_key = nullptr;
  const void* new_value = nullptr;
  const void* cosines = nullptr;
  const void* sines = nullptr;
  int64_t all_cached = 0;  // in place of a tensor
};

struct AttentionArguments : AttentionData {
  int64_t most_queries = 0;
  int64_t most_keys = 0;
  double scale = 1;
  double softcap = 0;  // 0 for none
};

}  // namespace hotops::ops
