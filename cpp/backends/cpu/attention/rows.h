#pragma once

// Moves rows between tensors of any dtype and strides and dense scratch memory. W is the type of
// the sums: double for float64, and float for the rest.

#include "backends/cpu/attention/call.h"
#include "backends/cpu/attention/verbs.h"

namespace hotops::cpu::HOTOPS_ISA::attending {

using attention::AttentionPlan;
using attention::highest_in_state;
using attention::kRowGrain;
using attention::padded;
using attention::Range;
using attention::Row;
using attention::scale_at;
using attention::Sequence;
using attention::state_size;
using attention::Stretch;
using attention::total_in_state;

// The score of a key that the query does not see.
template <class W>
constexpr W kHidden = -static_cast<W>(__builtin_huge_val());

// What to subtract from scores so that their exponentials are at most 1, and 0 if hidden.
template <class V>
HOTOPS_INLINE V shift_for(V highest) {
  return highest == kHidden<LaneOf<V>> ? V{} : highest;
}

// Hands out arrays from scratch memory, each aligned to a cache line.
struct Scratch {
  template <class T>
  T* take(int64_t count) {
    T* const array = first == nullptr ? nullptr : as<T>(first + used);
    used += round_up(count * sizeof(T), kCacheLineBytes);
    return array;
  }

  std::byte* first;  // null to measure only
  int64_t used = 0;
};

// The keys or the values of one head, in some slots.
struct Tokens {
  const std::byte* first;
  const int64_t* offsets;
};

// Lists the offset of each slot.
HOTOPS_INLINE void find_slots(const Sequence& sequence, Range slots, int64_t* key_offsets,
                              int64_t* value_offsets) {
  const int64_t key_stride = sequence.plan.key.token, value_stride = sequence.plan.value.token;
  while (slots.begin < slots.end) {
    const Stretch stretch = find_stretch(sequence, slots);
    for (int64_t i = 0; i < stretch.tokens; ++i) {
      *key_offsets++ = stretch.key + i * key_stride;
      *value_offsets++ = stretch.value + i * value_stride;
    }
    slots.begin += stretch.tokens;
  }
}

// Float8 is read as float16, which it takes least work to do without correcting the exponent's
// bias. So what is read is too small by this factor.
static constexpr float shortfall_of(DType dtype) { return dtype == DType::kFloat8E4M3 ? 256 : 1; }

// Pads each row with zeros.
void read_float8(Half* to, Tokens from, int64_t tokens, const ops::HeadStrides& strides,
                 int64_t size);

// What multiplies the products of a query head and the keys, as they are read.
template <class W>
HOTOPS_INLINE W score_scale(const Sequence& sequence, int64_t head) {
  const AttentionPlan& plan = sequence.plan;
  double scale = sequence.arguments.scale * shortfall_of(plan.key.dtype);
  if (plan.key_scales) {
    scale *= scale_at(sequence.key_scales, plan.key_scales, head / plan.heads_per_key);
  }
  return static_cast<W>(scale);
}

template <class W>
struct Rows {
  // These three pad each row with zeros.
  static void read(W* to, int64_t stride, Tokens from, int64_t tokens,
                   const ops::HeadStrides& strides, int64_t size);
  // Rotated and scaled.
  static void read_query(W* to, const Sequence& sequence, Row row, W scale);
  // What the mask and ALiBi add to the scores.
  static void read_bias(W* to, const Sequence& sequence, Row row, Range slots);

  // Brings in the sink, and the scale of the values.
  static void write_result(const Sequence& sequence, Row row, const W* sums, W highest, W total);

  // Rounds `count` up to whole vectors.
  static void cap(W* scores, int64_t count, W softcap);
};

// A hidden key stays hidden even if its score is NaN.
template <class V>
HOTOPS_INLINE V add_bias(V scores, V bias) {
  return bias == kHidden<LaneOf<V>> ? bias : scores + bias;
}

}  // namespace hotops::cpu::HOTOPS_ISA::attending
