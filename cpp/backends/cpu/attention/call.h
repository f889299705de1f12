#pragma once

// What the scheduler and the kernels of attention share.

#include <cstddef>

#include "backends/cpu/isa.h"
#include "ops/attention.h"

namespace hotops::cpu::attention {

// An operator's description with its strides in bytes.
struct AttentionPlan : ops::Attention {
  int64_t group;   // this many consecutive heads read the same keys and values
  int64_t groups;  // and there are this many of them
  int64_t bundle;  // decoding reads this many groups token by token, as they lie side by side
};

using Arguments = ops::AttentionArguments;

struct Range {
  int64_t begin, end;
};

static constexpr int64_t length_of(Range range) { return range.end - range.begin; }

// One sequence of a call, with each address at its first token. A paged cache has no such token,
// so `key` and `value` are then the whole cache's.
struct Sequence {
  const AttentionPlan& plan;
  const Arguments& arguments;
  int64_t number;
  const std::byte* query = nullptr;
  const std::byte* key = nullptr;
  const std::byte* value = nullptr;
  const std::byte* mask = nullptr;
  const std::byte* slopes = nullptr;
  const std::byte* key_scales = nullptr;
  const std::byte* value_scales = nullptr;
  const int64_t* pages = nullptr;  // by column of the table; only those in use are set
  std::byte* out = nullptr;
  std::byte* log_sum_exp = nullptr;
  int64_t queries = 0;
  Range slots = {};
  int64_t first_position = 0;
};

// A kernel takes the queries of a group as rows: all the heads of a token, then the next token.
struct Row {
  int64_t token, head;
};

static inline Row row_of(const AttentionPlan& plan, int64_t group, int64_t row) {
  return {row / plan.group, group * plan.group + row % plan.group};
}

static inline void advance(Row& row, const AttentionPlan& plan, int64_t group) {
  if (++row.head == (group + 1) * plan.group) row = {row.token + 1, group * plan.group};
}

// An empty one lies inside `bounds` too.
static inline Range clip(Range range, Range bounds) {
  const int64_t begin = lesser(greater(range.begin, bounds.begin), bounds.end);
  return {begin, greater(begin, lesser(range.end, bounds.end))};
}

// From the first slot that the first token sees to the last slot that the last token sees.
static inline Range visible_slots(const Sequence& sequence, int64_t first, int64_t last) {
  return clip({sequence.first_position + first - sequence.plan.window_left,
               sequence.first_position + last + sequence.plan.window_right + 1},
              sequence.slots);
}

static inline int64_t first_new_slot(const Sequence& sequence) {
  return sequence.slots.end - sequence.plan.appended;
}

static inline int64_t rotary_position(const Sequence& sequence, int64_t token) {
  const AttentionPlan& plan = sequence.plan;
  const bool has_window = lesser(plan.window_left, plan.window_right) < AttentionPlan::kUnlimited;
  return first_new_slot(sequence) + (has_window ? token : 0);
}

// Of a float8 cache, by its own heads.
static inline float scale_at(const std::byte* scales, const ops::HeadStrides& strides,
                             int64_t head) {
  return strides ? *reinterpret_cast<const float*>(scales + head * strides.head) : 1;
}

// The first of some slots that lie in one page, in bytes from the sequence's `key` and `value`.
struct Stretch {
  int64_t key, value, tokens;
};
Stretch find_stretch(const Sequence& sequence, Range slots);

// Rows in scratch memory are padded with zeros to whole vectors of any instruction set.
constexpr int kRowGrain = 16;
static constexpr int64_t padded(int64_t count) { return round_up(count, kRowGrain); }

// The softmax of a row so far, in the type of the sums. It holds the weighted values, padded, a
// vector with the highest score in each lane, and a vector whose lanes add up to the total weight.
static constexpr int64_t highest_in_state(int64_t value_size) { return padded(value_size); }
static constexpr int64_t total_in_state(int64_t value_size) {
  return padded(value_size) + kRowGrain;
}
static constexpr int64_t state_size(int64_t value_size) {
  return padded(value_size) + 2 * kRowGrain;
}

// One thread's part of a sequence.
struct Task {
  Range groups, rows, slots;
  // Where a piece of the slots leaves a state for each row, in order. Without it, the task has all
  // the slots that its rows see, and writes their results.
  std::byte* states = nullptr;
};

// A kernel that packs takes one group and all its slots. One that does not takes all the rows.
enum class Packing : uint8_t { kNone, kKeysAndValues };

// A kernel that plans may choose. `choose.isa.cc` lists them.
struct KernelDescriptor {
  const char* name;
  const char* ragged_name = nullptr;  // of a call whose short sequences decode instead
  Features features = 0;              // beyond those of the instruction set that it is compiled for
  struct {
    int32_t rows, keys;
  } tile;  // tasks start at multiples of it
  Packing packing;
  int64_t most_rows = 0;  // of a task that packs: they stay in the second-level cache
  bool (*suits)(const AttentionPlan&, int64_t queries);
  int64_t (*scratch_bytes)(const AttentionPlan&, int64_t groups, int64_t rows);
  void (*attend)(const Sequence&, const Task&, std::byte* scratch);
  // Writes some results from the states of all the pieces. `rows` count through all the groups.
  void (*join)(const Sequence&, Range rows, std::byte* states, int64_t pieces,
               int64_t piece_stride) = nullptr;
};

}  // namespace hotops::cpu::attention

namespace hotops::cpu {

// For a sequence of so many queries.
HOTOPS_DECLARE_PER_ISA(const attention::KernelDescriptor* choose_attention_kernel(
    const attention::AttentionPlan& plan, int64_t queries))

HOTOPS_DECLARE_PER_ISA(void append_tokens(const attention::Sequence&, attention::Range groups))

}  // namespace hotops::cpu
