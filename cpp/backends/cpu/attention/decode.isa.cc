#include "backends/cpu/attention/paths.h"
#include "backends/cpu/attention/stream.h"

namespace hotops::cpu::HOTOPS_ISA::attending {
namespace {

template <class W>
const Streams<W>& streams_for([[maybe_unused]] DType dtype) {
  if constexpr (std::is_same_v<W, float>) {
    if (dtype == DType::kFloat16) return kStreams<Half>;
    if (dtype == DType::kBFloat16) return kStreams<BFloat16>;
  }
  return kStreams<W>;
}

// The keys or the values of a call. Those that are not dense whole vectors are copied first.
template <class W>
class Source {
 public:
  Source(const ops::HeadStrides& strides, int64_t size, Scratch& scratch)
      : strides_(strides),
        size_(size),
        is_in_place_(strides.element == size_of(strides.dtype) && size % kLanes<W> == 0),
        copy_(scratch.take<W>(is_in_place_ ? 0 : kStreamKeys * padded(size))),
        copy_offsets_(scratch.take<int64_t>(is_in_place_ ? 0 : kStreamKeys)),
        streams(is_in_place_ ? streams_for<W>(strides.dtype) : kStreams<W>) {}

  Upcoming upcoming(Tokens tokens) const {
    return {tokens, is_in_place_ ? size_ * strides_.element : 0};
  }

  Tokens readable(Tokens tokens, int64_t count) const {
    if (is_in_place_) return tokens;
    Rows<W>::read(copy_, padded(size_), tokens, count, strides_, size_);
    for (int64_t i = 0; i < kStreamKeys; ++i) {
      copy_offsets_[i] = lesser(i, count - 1) * padded(size_) * sizeof(W);
    }
    return {bytes_of(copy_), copy_offsets_};
  }

 private:
  const ops::HeadStrides& strides_;
  const int64_t size_;
  const bool is_in_place_;
  W* const copy_;
  int64_t* const copy_offsets_;

 public:
  const Streams<W>& streams;
};

template <class W>
struct Buffers {
  Buffers(const Plan& plan, int64_t rows, Scratch& scratch)
      : queries(scratch.take<W>(rows * padded(plan.key_size))),
        keys(plan.key, plan.key_size, scratch),
        values(plan.value, plan.value_size, scratch) {}

  W* const queries;
  const Source<W> keys, values;
};

struct Tile {
  void locate(const Sequence& sequence, int64_t first, int64_t end) {
    slots = {first, lesser(end, first + kStreamKeys)};
    count = slots.end - slots.begin;
    find_slots(sequence, slots, key_offsets, value_offsets);
    for (int64_t i = count; i < kStreamKeys; ++i) {
      key_offsets[i] = key_offsets[count - 1];
      value_offsets[i] = value_offsets[count - 1];
    }
  }

  Range slots;
  int64_t count;
  int64_t key_offsets[kStreamKeys], value_offsets[kStreamKeys];
};

template <class W>
class PieceTask : Buffers<W> {
  using B = Buffers<W>;

 public:
  PieceTask(const Sequence& sequence, Range groups, W* states, Scratch scratch)
      : B(sequence.plan, (groups.end - groups.begin) * sequence.queries * sequence.plan.group,
          scratch),
        sequence_(sequence),
        plan_(sequence.plan),
        groups_(groups),
        rows_(sequence.queries * plan_.group),
        states_(states),
        state_size_(state_size(plan_)) {}

  void run(Range slots) const {
    if (slots.begin == slots.end) return start();
    Tile tiles[2];
    Tile *tile = tiles, *next = tiles + 1;
    tile->locate(sequence_, slots.begin, slots.end);
    Upcoming keys = B::keys.upcoming(keys_of(sequence_, groups_.begin, tile->key_offsets));
    for (int64_t key = 0; key < tile->count; ++key) keys.prefetch(key, 0, keys.bytes);
    start();
    for (bool is_last = false; !is_last;) {
      is_last = tile->slots.end == slots.end;
      if (!is_last) next->locate(sequence_, tile->slots.end, slots.end);
      for (int64_t group = groups_.begin; group < groups_.end; ++group) {
        const Tokens current = keys.tokens;
        if (group + 1 < groups_.end) {
          keys.tokens = keys_of(sequence_, group + 1, tile->key_offsets);
        } else if (!is_last) {
          keys.tokens = keys_of(sequence_, groups_.begin, next->key_offsets);
        } else {
          keys.bytes = 0;
        }
        attend(*tile, group, current, keys);
      }
      Tile* const finished = tile;
      tile = next;
      next = finished;
    }
  }

 private:
  void start() const {
    W *query = B::queries, *state = states_;
    for (int64_t group = groups_.begin; group < groups_.end; ++group) {
      Row row{0, group * plan_.group};
      for (int64_t i = 0; i < rows_; ++i, advance(row, plan_, group)) {
        Rows<W>::read_query(query, sequence_, row);
        fill(state, state_size_, W{0});
        query += padded(plan_.key_size);
        state += state_size_;
        state[-2] = kHidden<W>;
      }
    }
  }

  void attend(const Tile& tile, int64_t group, Tokens given_keys, Upcoming next_keys) const {
    const Tokens given_values = values_of(sequence_, group, tile.value_offsets);
    Upcoming next_values = B::values.upcoming(given_values);
    const Tokens keys = B::keys.readable(given_keys, tile.count);
    const Tokens values = B::values.readable(given_values, tile.count);
    Row row{0, group * plan_.group};
    int64_t index = (group - groups_.begin) * rows_;
    for (int64_t left = rows_; left > 0;) {
      // Five rows go as three and two: one alone would leave most registers idle.
      const int64_t rows = left == kStreamRows + 1 ? kStreamRows - 1 : lesser(left, kStreamRows);
      W* const states = states_ + index * state_size_;
      alignas(kVectorBytes) W scores[kStreamRows * kStreamKeys], weights[kStreamRows * kStreamKeys];
      W decay[kStreamRows];
      B::keys.streams.scores[rows - 1](scores, B::queries + index * padded(plan_.key_size),
                                       plan_.key_size, keys, tile.count, next_values);
      bool has_hidden = false;
      for (int64_t i = 0; i < rows; ++i, advance(row, plan_, group)) {
        has_hidden |= adjust(scores + i * kStreamKeys, row, tile);
        decay[i] = update_softmax(states + (i + 1) * state_size_ - 2, weights + i * kStreamKeys,
                                  scores + i * kStreamKeys, tile.count);
      }
      const Weighing<W> job{states,  state_size_, plan_.value_size, decay,
                            weights, values,      tile.count,       next_keys};
      has_hidden ? add_visible_values(job, rows, scores) : B::values.streams.values[rows - 1](job);
      next_keys.bytes = next_values.bytes = 0;
      index += rows;
      left -= rows;
    }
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
    if (sequence_.queries == 1) return has_hidden;  // its window is the bounds of the pieces
    const Range seen = clip(visible_slots(sequence_, row.token, row.token), tile.slots);
    for (int64_t i = 0; i < seen.begin - tile.slots.begin; ++i) scores[i] = kHidden<W>;
    for (int64_t i = seen.end - tile.slots.begin; i < count; ++i) scores[i] = kHidden<W>;
    return has_hidden || seen.end - seen.begin < count;
  }

  // Updates the highest score and the total, and returns what the earlier sums must shrink by.
  static W update_softmax(W* softmax, W* weights, W* scores, int64_t count) {
    const int64_t last = (count - 1) / kLanes<W> * kLanes<W>;
    const Vec<W> tail = load(scores + last);
    store(scores + last,
          lane_numbers<W>() < static_cast<W>(count - last) ? tail : splat(kHidden<W>));
    const Vec<W> earlier = splat(softmax[0]);
    Vec<W> highest = earlier, total{};
    for (int64_t at = 0; at < count; at += kLanes<W>) highest = max(highest, load(scores + at));
    softmax[0] = max_lanes(highest);
    const Vec<W> shift = shift_for(splat(softmax[0]));
    for (int64_t at = 0; at < count; at += kLanes<W>) {
      const Vec<W> weight = exp_nonpositive(load(scores + at) - shift);
      store(weights + at, weight);
      total += weight;
    }
    const W decay = exp_nonpositive(earlier - shift)[0];
    softmax[1] = softmax[1] * decay + sum_lanes(total);
    return decay;
  }

  // A weight of 0 would not cancel a NaN, so each row leaves out the values that it does not see.
  void add_visible_values(const Weighing<W>& job, int64_t rows, const W* scores) const {
    for (int64_t row = 0; row < rows; ++row) {
      W weights[kStreamKeys];
      int64_t offsets[kStreamKeys], count = 0;
      for (int64_t key = 0; key < job.count; ++key) {
        weights[count] = job.weights[row * kStreamKeys + key];
        offsets[count] = job.values.offsets[key];
        count += scores[row * kStreamKeys + key] != kHidden<W>;
      }
      B::values.streams.values[0]({job.sums + row * job.stride,
                                   0,
                                   job.size,
                                   job.decay + row,
                                   weights,
                                   {job.values.first, offsets},
                                   count,
                                   job.upcoming});
    }
  }

  const Sequence& sequence_;
  const Plan& plan_;
  const Range groups_;
  const int64_t rows_;  // of each group
  W* const states_;
  const int64_t state_size_;
};

// Folds the states of a row's later pieces into the first, in order.
template <class W>
void join(W* first, int64_t size, int64_t value_size, int64_t pieces, int64_t stride) {
  const auto state_of = [=](int64_t piece) { return first + piece * stride; };
  W highest = kHidden<W>, total = 0;
  for (int64_t piece = 0; piece < pieces; ++piece)
    highest = max(highest, state_of(piece)[size - 2]);
  const Vec<W> shift = shift_for(splat(highest));
  for (int64_t piece = 0; piece < pieces; ++piece) {
    const W* const state = state_of(piece);
    const Vec<W> decay = exp_nonpositive(state[size - 2] - shift);
    total += state[size - 1] * decay[0];
    for (int64_t at = 0; at < value_size; at += kLanes<W>) {
      store(first + at, fma(load(state + at), decay, piece == 0 ? Vec<W>{} : load(first + at)));
    }
  }
  first[size - 2] = highest;
  first[size - 1] = total;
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
  const Plan& plan = sequence.plan;
  const int64_t size = state_size(plan);
  W* state = as<W>(states);
  for (int64_t group = groups.begin; group < groups.end; ++group) {
    for (Row row{0, group * plan.group}; row.token < sequence.queries; advance(row, plan, group)) {
      if (pieces > 1) join(state, size, plan.value_size, pieces, piece_stride / sizeof(W));
      Rows<W>::write_result(sequence, row, state, state[size - 2], state[size - 1]);
      state += size;
    }
  }
}

template <class W>
int64_t DecodePath<W>::scratch_bytes(const Plan& plan, int64_t rows) {
  Scratch scratch{nullptr};
  Buffers<W>(plan, rows, scratch);
  return scratch.used;
}

template struct DecodePath<float>;
template struct DecodePath<double>;

}  // namespace hotops::cpu::HOTOPS_ISA::attending
