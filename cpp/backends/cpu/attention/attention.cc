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

// Where the heads of a token lie side by side, decoding reads them in runs of about this length.
constexpr int64_t kRunBytes = 4096;
// So many keys repay the start of a task that decodes.
constexpr int64_t kLongTaskKeys = 1024;
constexpr int64_t kDecodeTasksPerThread = 2, kTileTasksPerThread = 4;

// With less work than this, a thread does not repay the cost of joining in.
constexpr float kNanosecondsPerThread = 2'000;
constexpr float kLongNanoseconds = 20'000;

AttentionPlan in_bytes(const ops::Attention& description) {
  AttentionPlan plan{description, std::gcd(description.heads_per_key, description.heads_per_value),
                     0, 1};
  plan.groups = plan.heads / plan.group;
  for (ops::HeadStrides* strides :
       {&plan.query, &plan.key, &plan.value, &plan.out, &plan.mask, &plan.slopes, &plan.log_sum_exp,
        &plan.sinks, &plan.key_scales, &plan.value_scales, &plan.new_key, &plan.new_value,
        &plan.cosines, &plan.sines}) {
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
    for (int64_t* stride : {&axis.query, &axis.out}) *stride *= size_of(plan.query.dtype);
    for (int64_t* stride : {&axis.key, &axis.value}) *stride *= size_of(plan.key.dtype);
    axis.mask *= size_of(plan.mask.dtype);
  }
  const int64_t row_bytes = greater(plan.key_size, plan.value_size) * size_of(plan.key.dtype);
  const auto are_neighbours = [=](const ops::HeadStrides& strides) {
    return strides.head >= 0 && strides.head <= 2 * row_bytes;
  };
  if (plan.groups > 1 && are_neighbours(plan.key) && are_neighbours(plan.value)) {
    plan.bundle = ceil_div(plan.groups, greater(1, plan.groups * row_bytes / kRunBytes));
  }
  return plan;
}

Span all_visible_slots(const Sequence& sequence) {
  return attention::visible_slots(sequence, 0, sequence.queries - 1);
}

}  // namespace

// Cuts one call into tasks. Only `pieces_of` changes the order of a sum, so it alone must know
// nothing of the threads, the strides or the other sequences.
class Attention::Schedule {
 public:
  Schedule(const Attention& owner, const Sequences& sequences)
      : owner_(owner),
        plan_(owner.plan_),
        decode_(*owner.shortest_),
        tiles_(*owner.longest_),
        sequences_(sequences),
        is_uniform_(plan_.lengths == AttentionPlan::Lengths::kFixed),
        listed_(is_uniform_ ? 1 : owner.sequences_),
        shares_(listed_ + 1) {
    measure();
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
    const int threads = threads_for(state_bytes / kBytesPerNanosecond, kNanosecondsPerThread);
    const int64_t parts = ceil_div(threads, owner_.sequences_);
    parallel_for(owner_.sequences_ * parts, threads,
                 [&](int64_t task, int) { join_pieces(task / parts, task % parts, parts); });
  }

 private:
  // A sequence's part of the work. It has no pieces if it goes by tiles.
  struct Share {
    int64_t rows, pieces, piece_keys, groups_per_task, first_task, first_state;
  };

  int64_t repeats() const { return is_uniform_ ? owner_.sequences_ : 1; }

  // Pieces grow in length and in number together, so that joining them stays cheap. With many
  // groups there are tasks enough already.
  int64_t pieces_of(int64_t keys) const {
    int64_t pieces = 1;
    while (pieces * pieces <= keys / 64 / greater(1, plan_.groups)) pieces *= 2;
    return pieces;
  }

  int64_t piece_bytes(const Share& share) const {
    return plan_.groups * share.rows * owner_.state_bytes_;
  }

  void measure() {
    float nanoseconds = 0;
    for (int64_t number = 0; number < listed_; ++number) {
      const Sequence sequence = sequences_[number];
      const int64_t rows = sequence.queries * plan_.group;
      const int64_t keys = length_of(all_visible_slots(sequence));
      Share& share = shares_[number] = {rows, 0, 0, 0, 0, 0};
      if (rows == 0) continue;
      if (decode_.suits(plan_, sequence.queries)) {
        share.pieces = pieces_of(keys);
        share.piece_keys = round_up(ceil_div(keys, share.pieces), decode_.tile.keys);
        pieces_ += share.pieces * plan_.groups * repeats();
      } else {
        panels_ += ceil_div(rows, tiles_.tile.rows) * plan_.groups * repeats();
      }
      nanoseconds +=
          (keys + 1.0f) * (owner_.nanoseconds_per_key_ + rows * owner_.nanoseconds_per_score_);
    }
    threads_ = threads_for(nanoseconds * plan_.groups * repeats(), kNanosecondsPerThread);
  }

  int64_t choose_tile_rows() const {
    int64_t panels = lesser(panels_, tiles_.most_rows / tiles_.tile.rows);
    if (threads_ > 1) panels = lesser(panels, ceil_div(panels_, threads_ * kTileTasksPerThread));
    return panels * tiles_.tile.rows;
  }

  int64_t choose_groups_per_task(const Share& share) const {
    int64_t groups =
        greater(plan_.bundle, kLongTaskKeys / greater(decode_.tile.keys, share.piece_keys));
    if (threads_ > 1) groups = lesser(groups, ceil_div(pieces_, threads_ * kDecodeTasksPerThread));
    return ceil_div(plan_.groups, ceil_div(plan_.groups, groups));
  }

  void count_tasks() {
    if (panels_ > 0) {
      tile_rows_ = choose_tile_rows();
      scratch_bytes_ = tiles_.scratch_bytes(plan_, 1, tile_rows_);
    }
    int64_t tasks = 0, state_bytes = 0, most_rows = 0, most_groups = 0;
    for (int64_t number = 0; number < listed_; ++number) {
      Share& share = shares_[number];
      share.first_task = tasks;
      share.first_state = state_bytes;
      if (share.pieces == 0 || pieces_ == 0) {
        tasks += ceil_div(share.rows, tile_rows_) * plan_.groups;
        continue;
      }
      share.groups_per_task = choose_groups_per_task(share);
      tasks += share.pieces * ceil_div(plan_.groups, share.groups_per_task);
      if (share.pieces > 1) state_bytes += share.pieces * piece_bytes(share);
      most_rows = greater(most_rows, share.rows);
      most_groups = greater(most_groups, share.groups_per_task);
    }
    shares_[listed_] = {0, 0, 0, 0, tasks, state_bytes};
    threads_ = static_cast<int>(lesser(threads_, tasks * repeats()));
    if (most_rows == 0) return;
    scratch_bytes_ = greater(scratch_bytes_, decode_.scratch_bytes(plan_, most_groups, most_rows));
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
    if (share.pieces > 0) return decode_.attend(sequence, piece_at(sequence, share, task), scratch);

    // Under a causal mask the last rows take longest, so they go first.
    const int64_t blocks = ceil_div(share.rows, tile_rows_), group = task / blocks;
    const int64_t first_row = (blocks - 1 - task % blocks) * tile_rows_;
    const Span rows{first_row, lesser(share.rows, first_row + tile_rows_)};
    tiles_.attend(sequence, {{group, group + 1}, rows, sequence.slots}, scratch);
  }

  attention::Task piece_at(const Sequence& sequence, const Share& share, int64_t task) const {
    const int64_t tasks_per_piece = ceil_div(plan_.groups, share.groups_per_task);
    const int64_t piece = task / tasks_per_piece,
                  group = task % tasks_per_piece * share.groups_per_task;
    const Span slots = all_visible_slots(sequence);
    const int64_t begin = slots.begin + piece * share.piece_keys;
    const int64_t state = piece * piece_bytes(share) + group * share.rows * owner_.state_bytes_;
    return {{group, lesser(plan_.groups, group + share.groups_per_task)},
            {0, share.rows},
            attention::clip({begin, begin + share.piece_keys}, slots),
            share.pieces > 1 ? states_of(sequence.number) + state : nullptr};
  }

  void join_pieces(int64_t number, int64_t part, int64_t parts) const {
    const Share& share = share_of(number);
    if (share.pieces < 2) return;
    const int64_t rows = share.rows * plan_.groups;
    decode_.join(sequences_[number], {rows * part / parts, rows * (part + 1) / parts},
                 states_of(number), share.pieces, piece_bytes(share));
  }

  const Attention& owner_;
  const AttentionPlan& plan_;
  const attention::KernelDescriptor &decode_, &tiles_;
  const Sequences& sequences_;
  const bool is_uniform_;  // then one share stands for every sequence
  const int64_t listed_;
  InlineArray<Share, 33> shares_;  // the last holds the totals
  int threads_ = 1;
  int64_t panels_ = 0, pieces_ = 0;  // of all groups
  int64_t tile_rows_ = 1;
  int64_t scratch_bytes_ = 0;  // for each thread
  std::byte* scratch_;
  std::byte* states_;
};

Attention::Attention(const ops::Attention& description)
    : plan_(in_bytes(description)),
      shortest_(HOTOPS_FOR_ACTIVE_ISA(choose_attention_kernel)(plan_, 1)),
      longest_(HOTOPS_FOR_ACTIVE_ISA(choose_attention_kernel)(plan_, plan_.queries)),
      append_(HOTOPS_FOR_ACTIVE_ISA(append_tokens)),
      sequences_(description.sequences) {
  for (int i = 0; i < plan_.outer_rank; ++i) sequences_ *= plan_.outer[i].length;
  const int64_t size = size_of(plan_.key.dtype), groups = greater(1, plan_.groups);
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
  const bool may_mix = plan_.query_starts && longest_->packing != attention::Packing::kNone;
  return may_mix ? longest_->ragged_name : longest_->name;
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
        append_(sequences[number], {first, first + groups});
      }
    });
  }
  schedule.run();
}

}  // namespace hotops::cpu
