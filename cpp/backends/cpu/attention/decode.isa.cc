#include "backends/cpu/attention/paths.h"
#include "backends/cpu/attention/source.h"

namespace hotops::cpu::HOTOPS_ISA::attending {
namespace {

template <class W>
struct Buffers {
  // Each group has `rows` rows.
  Buffers(const AttentionPlan& plan, int64_t groups, int64_t rows, Scratch& scratch)
      : queries(scratch.take<W>(groups * rows * padded(plan.key_size))),
        scores(scratch.take<W>(groups * rows * kStreamKeys)),
        keys(plan.key, plan.key_size, groups, scratch),
        values(plan.value, plan.value_size, groups, scratch) {}

  W* const queries;
  W* const scores;
  Source<W> keys, values;
};

// A tile's keys are scored for all groups while its values arrive, and its values are weighed
// while the next keys arrive.
template <class W>
class PieceTask : Buffers<W> {
  using B = Buffers<W>;

 public:
  PieceTask(const Sequence& sequence, Range groups, W* states, Scratch scratch)
      : B(sequence.plan, groups.end - groups.begin, sequence.queries * sequence.plan.group,
          scratch),
        sequence_(sequence),
        plan_(sequence.plan),
        first_group_(groups.begin),
        groups_(groups.end - groups.begin),
        rows_(sequence.queries * plan_.group),
        states_(states),
        state_size_(state_size(plan_.value_size)) {
    B::keys.aim(sequence.key, groups, plan_.heads_per_key / plan_.group);
    B::values.aim(sequence.value, groups, plan_.heads_per_value / plan_.group);
  }

  void run(Range slots) {
    Tile tiles[2];
    locate(tiles[0], slots);
    B::keys.lookahead().finish();
    start();
    for (int turn = 0; tiles[turn].count > 0; turn ^= 1) {
      const Tile& tile = tiles[turn];
      score(tile, B::values.lookahead());
      locate(tiles[turn ^ 1], {tile.slots.end, slots.end});
      weigh(tile, B::keys.lookahead());
    }
  }

 private:
  struct Tile {
    Range slots;
    int64_t count;
    int64_t key_offsets[kStreamKeys], value_offsets[kStreamKeys];
  };

  // Takes the first tile of `slots`, which may be empty.
  void locate(Tile& tile, Range slots) {
    tile.count = lesser(slots.end - slots.begin, kStreamKeys);
    tile.slots = {slots.begin, slots.begin + tile.count};
    find_slots(sequence_, tile.slots, tile.key_offsets, tile.value_offsets, [&](Stretch stretch) {
      B::keys.expect(stretch.key, stretch.tokens);
      B::values.expect(stretch.value, stretch.tokens);
    });
    for (int64_t i = tile.count; i % kKeysAtOnce != 0; ++i)
      tile.key_offsets[i] = tile.key_offsets[0];
  }

  void start() const {
    W *query = B::queries, *state = states_;
    for (int64_t group = first_group_; group < first_group_ + groups_; ++group) {
      Row row{0, group * plan_.group};
      for (int64_t i = 0; i < rows_; ++i, advance(row, plan_, group)) {
        Rows<W>::read_query(query, sequence_, row);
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

  void score(const Tile& tile, Lookahead lookahead) const {
    for (int64_t group = 0; group < groups_; ++group) {
      const Tokens keys = B::keys.read(group, tile.key_offsets, tile.count);
      for_each_pass(group, [&](int64_t first, int64_t rows) {
        B::keys.streams().scores[rows - 1](B::scores + first * kStreamKeys,
                                           B::queries + first * padded(plan_.key_size),
                                           plan_.key_size, keys, tile.count, lookahead);
      });
    }
    lookahead.finish();
  }

  void weigh(const Tile& tile, Lookahead lookahead) const {
    const bool adjusts =
        plan_.mask || plan_.slopes || sequence_.arguments.softcap > 0 || sequence_.queries > 1;
    for (int64_t group = 0; group < groups_; ++group) {
      const Tokens values = B::values.read(group, tile.value_offsets, tile.count);
      Row row{0, (first_group_ + group) * plan_.group};
      for_each_pass(group, [&](int64_t first, int64_t rows) {
        W* const scores = B::scores + first * kStreamKeys;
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
    if (const auto softcap = static_cast<W>(sequence_.arguments.softcap); softcap > 0) {
      Rows<W>::cap(scores, count, softcap);
    }
    bool has_hidden = false;
    if (plan_.mask || plan_.slopes) {
      W bias[kStreamKeys];
      Rows<W>::read_bias(bias, sequence_, row, tile.slots);
      for (int64_t at = 0; at < count; at += kLanes<W>) {
        has_hidden |= any(bits_as<I32>(load(bias + at) == kHidden<W>));
        store(scores + at, add_bias(load(scores + at), load(bias + at)));
      }
    }
    const Range seen = clip(visible_slots(sequence_, row.token, row.token), tile.slots);
    for (int64_t i = 0; i < seen.begin - tile.slots.begin; ++i) scores[i] = kHidden<W>;
    for (int64_t i = seen.end - tile.slots.begin; i < count; ++i) scores[i] = kHidden<W>;
    return has_hidden || seen.end - seen.begin < count;
  }

  const Sequence& sequence_;
  const AttentionPlan& plan_;
  const int64_t first_group_, groups_;
  const int64_t rows_;  // of each group
  W* const states_;
  const int64_t state_size_;
};

// Folds the states of a row's later pieces into the first, in order.
template <class W>
void join(W* first, int64_t value_size, int64_t pieces, int64_t stride) {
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

}  // namespace

template <class W>
void DecodePath<W>::attend(const Sequence& sequence, Range groups, Range slots, std::byte* states,
                           std::byte* scratch) {
  PieceTask<W>(sequence, groups, as<W>(states), {scratch}).run(slots);
}

template <class W>
void DecodePath<W>::finish(const Sequence& sequence, Range groups, std::byte* states,
                           int64_t pieces, int64_t piece_stride) {
  const AttentionPlan& plan = sequence.plan;
  const int64_t size = plan.value_size;
  W* state = as<W>(states);
  for (int64_t group = groups.begin; group < groups.end; ++group) {
    for (Row row{0, group * plan.group}; row.token < sequence.queries; advance(row, plan, group)) {
      if (pieces > 1) join(state, size, pieces, piece_stride / sizeof(W));
      Rows<W>::write_result(sequence, row, state, state[highest_in_state(size)],
                            sum_lanes(load(state + total_in_state(size))));
      state += state_size(size);
    }
  }
}

template <class W>
int64_t DecodePath<W>::scratch_bytes(const AttentionPlan& plan, int64_t groups, int64_t rows) {
  Scratch scratch{nullptr};
  Buffers<W>(plan, groups, rows, scratch);
  return scratch.used;
}

template struct DecodePath<float>;
template struct DecodePath<double>;

}  // namespace hotops::cpu::HOTOPS_ISA::attending
