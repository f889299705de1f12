#include "backends/cpu/attention/attention.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "backends/cpu/attention/sequences.h"
#include "backends/cpu/threads.h"
#include "backends/cpu/workspace.h"
#include "core/inline_array.h"

namespace hotops::cpu {
namespace {

using attention::Arguments;
using attention::AttentionPlan;
using attention::Sequence;
using attention::Sequences;
using Span = attention::Range;

// Up to this many rows, reading the keys is most of the work, and packing them would not pay.
constexpr int64_t kFewRows = 16;
// A task that decodes takes enough neighbouring heads to read runs of about this length.
constexpr int64_t kRunBytes = 1024;
// Contexts are split only until a batch has about this many tasks.
constexpr int64_t kEnoughTasks = 128;
// So many rows repay packing a tile of keys, and still stay in the second-level cache.
constexpr int64_t kMostTileRows = 192;
constexpr int64_t kTileTasksPerThread = 4;

// With less work than this, a thread does not repay the cost of joining in.
constexpr float kNanosecondsPerThread = 2'000;
constexpr float kLongNanoseconds = 20'000;

AttentionPlan in_bytes(const ops::Attention& description) {
  AttentionPlan plan{description, std::gcd(description.heads_per_key, description.heads_per_value),
                     0};
  plan.groups = plan.heads / plan.group;
  for (ops::HeadStrides* strides :
       {&plan.query, &plan.key, &plan.value, &plan.out, &plan.mask, &plan.slopes, &plan.log_sum_exp,
        &plan.new_key, &plan.new_value, &plan.cosines, &plan.sines}) {
    for (int64_t* stride :
         {&strides->sequence, &strides->token, &strides->head, &strides->element}) {
      *stride *= size_of(strides->dtype);
    }
  }
  for (ops::IndexStrides* strides : {&plan.query_starts, &plan.key_starts, &plan.cached,
                                     &plan.left_padding, &plan.cache_rows, &plan.page_table}) {
    strides->sequence *= size_of(strides->dtype);
    strides->column *= size_of(strides->dtype);
  }
  for (AttentionPlan::OuterAxis& axis : plan.outer) {
    for (int64_t* stride : {&axis.query, &axis.key, &axis.value, &axis.out}) {
      *stride *= size_of(plan.query.dtype);
    }
    axis.mask *= size_of(plan.mask.dtype);
  }
  return plan;
}

bool suits_decoding(const AttentionPlan& plan, int64_t queries) {
  return queries == 1 || queries * plan.group <= kFewRows;
}

Span all_visible_slots(const Sequence& sequence) {
  return attention::visible_slots(sequence, 0, sequence.queries - 1);
}

}  // namespace

// Cuts one call into tasks. Only `pieces_of` changes the order of a sum, so it alone must not
// know the thread count.
class Attention::Schedule {
 public:
  Schedule(const Attention& owner, const Sequences& sequences)
      : owner_(owner),
        plan_(owner.plan_),
        kernels_(owner.kernels_),
        sequences_(sequences),
        is_uniform_(plan_.lengths == AttentionPlan::Lengths::kFixed),
        listed_(is_uniform_ ? 1 : owner.sequences_),
        shares_(listed_ + 1) {
    measure();
    choose_tile_rows();
    count_tasks();
    // Nothing may throw once the caller has begun to write.
    scratch_ = workspace(threads_ * scratch_bytes_ + repeats() * shares_[listed_].first_state);
    states_ = scratch_ + threads_ * scratch_bytes_;
  }

  void run() const {
    parallel_for(repeats() * shares_[listed_].first_task, threads_,
                 [this](int64_t task, int worker) { run_task(task, worker); });
    const int64_t state_bytes = repeats() * shares_[listed_].first_state;
    if (state_bytes == 0) return;
    constexpr float kBytesPerNanosecond = 16;
    parallel_for(owner_.sequences_,
                 threads_for(state_bytes / kBytesPerNanosecond, kNanosecondsPerThread),
                 [this](int64_t number, int) { join_pieces(number); });
  }

 private:
  // A sequence's part of the work. It has no pieces if it goes by tiles.
  struct Share {
    int64_t rows, pieces, first_task, first_state;
  };

  int64_t repeats() const { return is_uniform_ ? owner_.sequences_ : 1; }

  // Pieces grow in length and in number together, so that joining them stays cheap.
  int64_t pieces_of(int64_t keys) const {
    int64_t pieces = 1;
    while (2 * pieces <= owner_.most_pieces_ && 32 * pieces * pieces <= keys) pieces *= 2;
    return pieces;
  }

  int64_t piece_bytes(const Share& share) const {
    return plan_.groups * share.rows * owner_.state_bytes_;
  }

  void measure() {
    float nanoseconds = 0;
    for (int64_t number = 0; number < listed_; ++number) {
      const Sequence sequence = sequences_[number];
      const Span slots = all_visible_slots(sequence);
      const int64_t rows = sequence.queries * plan_.group, keys = slots.end - slots.begin;
      const bool decodes = rows > 0 && suits_decoding(plan_, sequence.queries);
      shares_[number] = {rows, decodes ? pieces_of(keys) : 0, 0, 0};
      if (!decodes) panels_ += ceil_div(rows, kernels_.panel_rows) * plan_.groups * repeats();
      if (rows == 0) continue;
      nanoseconds +=
          (keys + 1.0f) * (owner_.nanoseconds_per_key_ + rows * owner_.nanoseconds_per_score_);
    }
    threads_ = threads_for(nanoseconds * plan_.groups * repeats(), kNanosecondsPerThread);
  }

  void choose_tile_rows() {
    if (panels_ == 0) return;
    int64_t panels = kMostTileRows / kernels_.panel_rows;
    if (threads_ > 1) panels = lesser(panels, ceil_div(panels_, threads_ * kTileTasksPerThread));
    tile_rows_ = lesser(panels, panels_) * kernels_.panel_rows;
    scratch_bytes_ = kernels_.tiles_scratch_bytes(plan_, tile_rows_);
  }

  void count_tasks() {
    int64_t tasks = 0, state_bytes = 0, most_rows = 0;
    for (int64_t number = 0; number < listed_; ++number) {
      Share& share = shares_[number];
      share.first_task = tasks;
      share.first_state = state_bytes;
      if (share.pieces == 0) {
        tasks += ceil_div(share.rows, tile_rows_) * plan_.groups;
        continue;
      }
      tasks += share.pieces * owner_.tasks_per_piece_;
      if (share.pieces > 1) state_bytes += share.pieces * piece_bytes(share);
      most_rows = greater(most_rows, share.rows);
    }
    shares_[listed_] = {0, 0, tasks, state_bytes};
    threads_ = static_cast<int>(lesser(threads_, tasks * repeats()));
    if (most_rows == 0) return;
    piece_scratch_bytes_ = kernels_.piece_scratch_bytes(plan_, owner_.groups_per_task_, most_rows);
    scratch_bytes_ =
        greater(scratch_bytes_,
                piece_scratch_bytes_ + owner_.groups_per_task_ * most_rows * owner_.state_bytes_);
  }

  const Share& share_of(int64_t number) const { return shares_[is_uniform_ ? 0 : number]; }

  std::byte* states_of(int64_t number) const {
    return states_ + (is_uniform_ ? number * shares_[1].first_state : shares_[number].first_state);
  }

  void run_task(int64_t task, int worker) const {
    int64_t number;
    if (is_uniform_) {
      number = task / shares_[1].first_task;
      task %= shares_[1].first_task;
    } else {
      const std::span shares(shares_.data(), listed_);
      number = std::ranges::upper_bound(shares, task, {}, &Share::first_task) - shares.begin() - 1;
      task -= shares_[number].first_task;
    }
    const Sequence sequence = sequences_[number];
    const Share& share = share_of(number);
    std::byte* const scratch = scratch_ + worker * scratch_bytes_;
    if (share.pieces > 0) return decode(sequence, share, task, scratch);

    // Under a causal mask the last rows take longest, so they go first.
    const int64_t blocks = ceil_div(share.rows, tile_rows_);
    const int64_t first_row = (blocks - 1 - task % blocks) * tile_rows_;
    kernels_.attend_tiles(sequence, task / blocks,
                          {first_row, lesser(share.rows, first_row + tile_rows_)}, scratch);
  }

  void decode(const Sequence& sequence, const Share& share, int64_t task,
              std::byte* scratch) const {
    const int64_t first_group = task % owner_.tasks_per_piece_ * owner_.groups_per_task_;
    const Span groups{first_group, lesser(plan_.groups, first_group + owner_.groups_per_task_)};
    const Span slots = all_visible_slots(sequence);
    if (share.pieces == 1) {
      std::byte* const states = scratch + piece_scratch_bytes_;
      kernels_.attend_piece(sequence, groups, slots, states, scratch);
      return kernels_.finish(sequence, groups, states, 1, 0);
    }
    const int64_t piece = task / owner_.tasks_per_piece_;
    const int64_t length = round_up(ceil_div(slots.end - slots.begin, share.pieces), 4);
    const int64_t begin = slots.begin + piece * length;
    std::byte* const states = states_of(sequence.number) + piece * piece_bytes(share) +
                              first_group * share.rows * owner_.state_bytes_;
    kernels_.attend_piece(sequence, groups, attention::clip({begin, begin + length}, slots), states,
                          scratch);
  }

  void join_pieces(int64_t number) const {
    const Share& share = share_of(number);
    if (share.pieces < 2) return;
    kernels_.finish(sequences_[number], {0, plan_.groups}, states_of(number), share.pieces,
                    piece_bytes(share));
  }

  const Attention& owner_;
  const AttentionPlan& plan_;
  const attention::Kernels& kernels_;
  const Sequences& sequences_;
  const bool is_uniform_;  // then one share stands for every sequence
  const int64_t listed_;
  InlineArray<Share, 33> shares_;  // the last holds the totals
  int threads_ = 1;
  int64_t panels_ = 0;
  int64_t tile_rows_ = 1;
  int64_t scratch_bytes_ = 0;  // for each thread
  int64_t piece_scratch_bytes_ = 0;
  std::byte* scratch_;
  std::byte* states_;
};

Attention::Attention(const ops::Attention& description)
    : kernels_(HOTOPS_FOR_ACTIVE_ISA(attention_kernels)(description.query.dtype)),
      sequences_(description.sequences),
      plan_(in_bytes(description)) {
  for (int i = 0; i < plan_.outer_rank; ++i) sequences_ *= plan_.outer[i].length;
  const int64_t size = size_of(plan_.key.dtype), groups = greater(1, plan_.groups);
  const bool heads_are_neighbours =
      plan_.page_table || magnitude(plan_.key.head) <= magnitude(plan_.key.token);
  const int64_t runs = heads_are_neighbours ? groups * plan_.key_size * size / kRunBytes : groups;
  groups_per_task_ = ceil_div(groups, greater(1, runs));
  tasks_per_piece_ = ceil_div(plan_.groups, groups_per_task_);
  most_pieces_ = kEnoughTasks / greater(1, sequences_ * tasks_per_piece_);
  state_bytes_ = attention::state_size(plan_.value_size) * greater(size, sizeof(float));

  constexpr float kBytesPerNanosecond = 16, kProductsPerNanosecond = 32;
  const float elements = attention::padded(plan_.key_size) + attention::padded(plan_.value_size);
  nanoseconds_per_key_ = elements * size / kBytesPerNanosecond;
  nanoseconds_per_score_ = elements / kProductsPerNanosecond;
  const float sequences = sequences_;
  const float queries = plan_.queries * (plan_.query_starts ? 1 : sequences);
  const float per_slot =
      sequences * groups * nanoseconds_per_key_ + queries * plan_.heads * nanoseconds_per_score_;
  is_long_ = (plan_.slots + 1.0f) * per_slot > kLongNanoseconds;
}

const char* Attention::name() const {
  if (suits_decoding(plan_, plan_.queries)) return kernels_.decode_name;
  return plan_.query_starts ? kernels_.ragged_name : kernels_.tiles_name;
}

void Attention::run(const Arguments& arguments) const {
  const Sequences sequences(plan_, arguments);
  const Schedule schedule(*this, sequences);
  if (plan_.query_starts) sequences.clear_unclaimed_tokens();
  if (plan_.appended > 0) {
    // Sequences take turns, so that of two which name one slot the later always wins.
    const float tokens = static_cast<float>(sequences_) * plan_.appended;
    const int threads =
        threads_for(tokens * plan_.groups * nanoseconds_per_key_, kNanosecondsPerThread);
    const int64_t groups = threads > 1 ? 1 : greater(1, plan_.groups);
    parallel_for(ceil_div(plan_.groups, groups), threads, [&](int64_t first, int) {
      for (int64_t number = 0; number < sequences_; ++number) {
        kernels_.append(sequences[number], {first, first + groups});
      }
    });
  }
  schedule.run();
}

}  // namespace hotops::cpu
