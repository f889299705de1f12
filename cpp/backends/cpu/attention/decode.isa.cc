#include "backends/cpu/attention/kernels.h"
#include "backends/cpu/attention/source.h"

namespace hotops::cpu::HOTOPS_ISA::attending {
namespace {

// Up to this many rows, reading the keys is most of the work, and packing them would not pay.
constexpr int64_t kFewRows = 16;

template <class W>
struct Buffers {
  // Each group has `rows` rows.
  Buffers(const AttentionPlan& plan, int64_t groups, int64_t rows, Scratch& scratch)
      : queries(scratch.take<W>(groups * rows * padded(plan.key_size))),
        scores(scratch.take<W>(plan.bundle * rows * kStreamKeys)),
        own_states(scratch.take<W>(groups * rows * state_size(plan.value_size))),
        keys(plan.key, plan.key_size, groups, scratch),
        values(plan.value, plan.value_size, groups, scratch) {}

  W* const queries;
  W* const scores;  // of one bundle
  W* const own_states;
  Source<W> keys, values;
};

template <class W>
void write_result(const Sequence& sequence, Row row, const W* state) {
  const int64_t size = sequence.plan.value_size;
  Rows<W>::write_result(sequence, row, state, state[highest_in_state(size)],
                        sum_lanes(load(state + total_in_state(size))));
}

// An odd number of tiles, so that the strands fall in different sets of the cache.
int64_t count_stranded(int64_t keys) {
  return keys < kStreamKeys ? 0 : ((keys / kStreamKeys - 1) | 1) * kStreamKeys;
}

// Takes one bundle of groups after another through its slots. A tile's keys are scored while its
// values arrive, and its values are weighed while the next keys arrive.
template <class W>
class PieceTask : Buffers<W> {
  using B = Buffers<W>;

 public:
  PieceTask(const Sequence& sequence, const Task& task, Scratch scratch)
      : B(sequence.plan, length_of(task.groups), task.rows.end, scratch),
        sequence_(sequence),
        plan_(sequence.plan),
        first_group_(task.groups.begin),
        groups_(length_of(task.groups)),
        rows_(task.rows.end),
        slots_(task.slots),
        // A bias is read for consecutive slots.
        stranded_(plan_.mask || plan_.slopes ? 0 : count_stranded(length_of(slots_))),
        states_(task.states ? as<W>(task.states) : B::own_states),
        state_size_(state_size(plan_.value_size)) {
    B::keys.aim(sequence.key, task.groups, plan_.heads_per_key / plan_.group);
    B::values.aim(sequence.value, task.groups, plan_.heads_per_value / plan_.group);
  }

  void run() {
    Tile tiles[2];
    locate(tiles[0], 0, 0).finish();
    start();
    for (int turn = 0; tiles[turn].count > 0; turn ^= 1) {
      const Tile& tile = tiles[turn];
      score(tile, B::values.lookahead(tile.groups, tile.value_offsets, tile.count));
      weigh(tile, locate(tiles[turn ^ 1], tile.groups.begin, tile.done + tile.count));
    }
    if (states_ != B::own_states) return;
    const W* state = states_;
    for (int64_t group = first_group_; group < first_group_ + groups_; ++group) {
      Row row{0, group * plan_.group};
      for (int64_t i = 0; i < rows_; ++i, advance(row, plan_, group), state += state_size_) {
        write_result(sequence_, row, state);
      }
    }
  }

 private:
  using Offsets = VectorOf<int64_t, kStrands * sizeof(int64_t)>::Type;

  struct Tile {
    Range groups;
    int64_t done;  // keys that came before it
    int64_t count;
    int64_t key_offsets[kStreamKeys], value_offsets[kStreamKeys];
  };

  // The first `stranded_` keys come in turn from each strand, and the others in their order.
  int64_t slot_of(int64_t key) const {
    if (key >= stranded_) return slots_.begin + key;
    return slots_.begin + key % kStrands * (stranded_ / kStrands) + key / kStrands;
  }

  // Takes the tile after `done` keys of a bundle, which is empty after the last bundle. Returns
  // what fetches its keys.
  Lookahead locate(Tile& tile, int64_t group, int64_t done) {
    if (done == length_of(slots_)) {
      group += plan_.bundle;
      done = 0;
    }
    tile.count = group < groups_ ? lesser(length_of(slots_) - done, kStreamKeys) : 0;
    if (tile.count == 0) return {{}, 0, 0};
    tile.groups = {group, lesser(groups_, group + plan_.bundle)};
    tile.done = done;
    if (done < stranded_) {
      follow_strands(tile);
    } else {
      find_slots(sequence_, {slot_of(done), slot_of(done) + tile.count}, tile.key_offsets,
                 tile.value_offsets);
      for (int64_t i = tile.count; i % kStrands != 0; ++i) {
        tile.key_offsets[i] = tile.key_offsets[0];
        tile.value_offsets[i] = tile.value_offsets[0];
      }
    }
    return B::keys.lookahead(tile.groups, tile.key_offsets, tile.count);
  }

  // Pages are looked up only when one of the strands leaves its page.
  void follow_strands(Tile& tile) {
    const int64_t key_stride = plan_.key.token, value_stride = plan_.value.token;
    for (int64_t at = 0; at < kStreamKeys;) {
      if (in_pages_ == 0) {
        const int64_t left = in_pages_ = (stranded_ - tile.done - at) / kStrands;
        for (int strand = 0; strand < kStrands; ++strand) {
          const int64_t slot = slot_of(tile.done + at + strand);
          const Stretch stretch = find_stretch(sequence_, {slot, slot + left});
          next_keys_[strand] = stretch.key;
          next_values_[strand] = stretch.value;
          in_pages_ = lesser(in_pages_, stretch.tokens);
        }
      }
      const int64_t steps = lesser(in_pages_, (kStreamKeys - at) / kStrands);
      Offsets keys = next_keys_, values = next_values_;
      for (int64_t step = 0; step < steps; ++step, at += kStrands) {
        __builtin_memcpy(tile.key_offsets + at, &keys, sizeof keys);
        __builtin_memcpy(tile.value_offsets + at, &values, sizeof values);
        keys += key_stride;
        values += value_stride;
      }
      next_keys_ = keys;
      next_values_ = values;
      in_pages_ -= steps;
    }
  }

  void start() const {
    W *query = B::queries, *state = states_;
    for (int64_t group = first_group_; group < first_group_ + groups_; ++group) {
      Row row{0, group * plan_.group};
      const W scale = score_scale<W>(sequence_, row.head);
      for (int64_t i = 0; i < rows_; ++i, advance(row, plan_, group)) {
        Rows<W>::read_query(query, sequence_, row, scale);
        fill(state, state_size_, W{0});
        store(state + highest_in_state(plan_.value_size), splat(kHidden<W>));
        query += padded(plan_.key_size);
        state += state_size_;
      }
    }
  }

  // Calls `visit(first, count)` for as many of a group's rows at a time as a kernel takes.
  template <class Visit>
  void for_each_pass(int64_t group, Visit visit) const {
    for (int64_t first = group * rows_, left = rows_; left > 0;) {
      // One row alone would leave most registers idle.
      const int64_t count = left == kStreamRows + 1 ? kStreamRows - 1 : lesser(left, kStreamRows);
      visit(first, count);
      first += count;
      left -= count;
    }
  }

  W* scores_of(const Tile& tile, int64_t row) const {
    return B::scores + (row - tile.groups.begin * rows_) * kStreamKeys;
  }

  void score(const Tile& tile, Lookahead lookahead) const {
    for (int64_t group = tile.groups.begin; group < tile.groups.end; ++group) {
      const Tokens keys = B::keys.read(group, tile.key_offsets, tile.count);
      for_each_pass(group, [&](int64_t first, int64_t rows) {
        B::keys.streams().scores[rows - 1](scores_of(tile, first),
                                           B::queries + first * padded(plan_.key_size),
                                           plan_.key_size, keys, tile.count, lookahead);
      });
    }
    lookahead.finish();
  }

  void weigh(const Tile& tile, Lookahead lookahead) const {
    const bool adjusts =
        plan_.mask || plan_.slopes || sequence_.arguments.softcap > 0 || sequence_.queries > 1;
    for (int64_t group = tile.groups.begin; group < tile.groups.end; ++group) {
      const Tokens values = B::values.read(group, tile.value_offsets, tile.count);
      Row row{0, (first_group_ + group) * plan_.group};
      for_each_pass(group, [&](int64_t first, int64_t rows) {
        W* const scores = scores_of(tile, first);
        bool has_hidden = false;
        for (int64_t i = 0; adjusts && i < rows; ++i, advance(row, plan_, first_group_ + group)) {
          has_hidden |= adjust(scores + i * kStreamKeys, row, tile);
        }
        const Weighing<W> job{states_ + first * state_size_,
                              plan_.value_size,
                              scores,
                              values,
                              tile.count,
                              has_hidden};
        B::values.streams().values[rows - 1](job, lookahead);
      });
    }
    lookahead.finish();
  }

  // Applies the cap, the bias and the window, and returns whether they hide a key.
  bool adjust(W* scores, Row row, const Tile& tile) const {
    const int64_t count = tile.count;
    const Range hull{slot_of(tile.done), slot_of(tile.done + count - 1) + 1};
    if (const auto softcap = static_cast<W>(sequence_.arguments.softcap); softcap > 0) {
      Rows<W>::cap(scores, count, softcap);
    }
    bool has_hidden = false;
    if (plan_.mask || plan_.slopes) {
      W bias[kStreamKeys];
      Rows<W>::read_bias(bias, sequence_, row, hull);
      for (int64_t at = 0; at < count; at += kLanes<W>) {
        has_hidden |= any(bits_as<I32>(load(bias + at) == kHidden<W>));
        store(scores + at, add_bias(load(scores + at), load(bias + at)));
      }
    }
    const Range seen = clip(visible_slots(sequence_, row.token, row.token), hull);
    if (length_of(seen) == length_of(hull)) return has_hidden;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t slot = slot_of(tile.done + i);
      if (slot < seen.begin || slot >= seen.end) scores[i] = kHidden<W>;
    }
    return true;
  }

  const Sequence& sequence_;
  const AttentionPlan& plan_;
  const int64_t first_group_, groups_;
  const int64_t rows_;  // of each group
  const Range slots_;
  const int64_t stranded_;
  W* const states_;
  const int64_t state_size_;
  Offsets next_keys_{}, next_values_{};
  int64_t in_pages_ = 0;  // for so many steps, those stay in their pages
};

// Folds the states of a row's later pieces into the first, in order.
template <class W>
void fold(W* first, int64_t value_size, int64_t pieces, int64_t stride) {
  W* const highests = first + highest_in_state(value_size);
  W* const totals = first + total_in_state(value_size);
  Vec<W> highest = load(highests), total{};
  for (int64_t piece = 1; piece < pieces; ++piece) {
    highest = max(highest, load(highests + piece * stride));
  }
  for (int64_t piece = 0; piece < pieces; ++piece) {
    const Vec<W> decay = exp_nonpositive(load(highests + piece * stride) - shift_for(highest));
    total = fma(load(totals + piece * stride), decay, total);
    for (int64_t at = 0; at < value_size; at += kLanes<W>) {
      const Vec<W> earlier = piece == 0 ? Vec<W>{} : load(first + at);
      store(first + at, fma(load(first + piece * stride + at), decay, earlier));
    }
  }
  store(highests, highest);
  store(totals, total);
}

template <class W>
constexpr KernelDescriptor describe() {
  return {
      .name = HOTOPS_KERNEL_NAME("decode"),
      .tile = {1, kStreamKeys},
      .packing = Packing::kNone,
      .suits =
          [](const AttentionPlan& plan, int64_t queries) {
            return sums_in<W>(plan) && (queries == 1 || queries * plan.group <= kFewRows);
          },
      .scratch_bytes =
          [](const AttentionPlan& plan, int64_t groups, int64_t rows) {
            Scratch scratch{nullptr};
            Buffers<W>(plan, groups, rows, scratch);
            return scratch.used;
          },
      .attend = [](const Sequence& sequence, const Task& task,
                   std::byte* scratch) { PieceTask<W>(sequence, task, {scratch}).run(); },
      .join =
          [](const Sequence& sequence, Range rows, std::byte* states, int64_t pieces,
             int64_t stride) {
            const AttentionPlan& plan = sequence.plan;
            const int64_t in_group = sequence.queries * plan.group;
            for (int64_t row = rows.begin; row < rows.end; ++row) {
              W* const state = as<W>(states) + row * state_size(plan.value_size);
              fold(state, plan.value_size, pieces, stride / sizeof(W));
              write_result(sequence, row_of(plan, row / in_group, row % in_group), state);
            }
          },
  };
}

}  // namespace

constinit const KernelDescriptor kDecode = describe<float>(), kDecodeFloat64 = describe<double>();

}  // namespace hotops::cpu::HOTOPS_ISA::attending
