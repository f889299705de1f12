#include "backends/cpu/attention/panel.h"

namespace hotops::cpu::HOTOPS_ISA::attending {
namespace {

// Tiles start at multiples of this, so a row's sums do not depend on which rows share its task.
constexpr int64_t kTileKeys = 128;

// A stride of an odd number of cache lines spreads a column over all the sets of the cache.
template <class W>
int64_t spread(int64_t size) {
  constexpr int64_t kLine = kCacheLineBytes / sizeof(W);
  return (padded(size) / kLine | 1) * kLine;
}

template <class W>
struct Buffers {
  Buffers(const AttentionPlan& plan, int64_t rows, Scratch& scratch)
      : key_stride(spread<W>(plan.key_size)),
        value_stride(spread<W>(plan.value_size)),
        queries(scratch.take<W>(rows * padded(plan.key_size))),
        sums(scratch.take<W>(rows * padded(plan.value_size))),
        keys(scratch.take<W>((kTileKeys + kLinesAtOnce) * key_stride)),
        values(scratch.take<W>(kTileKeys * value_stride)),
        scores(scratch.take<W>(kTileKeys * kPanelRows<W>)),
        bias(scratch.take<W>(kTileKeys * kPanelRows<W>)),
        lines(scratch.take<W>(kLanes<W> * ops::kMaxHeadSize)),
        softmaxes(scratch.take<PanelSoftmax<W>>(rows / kPanelRows<W>)) {}

  const int64_t key_stride, value_stride;
  W* const queries;  // panels
  W* const sums;     // panels
  W* const keys;     // the tile's rows
  W* const values;
  W* const scores;  // one panel
  W* const bias;    // one panel
  W* const lines;   // rows on their way into or out of a panel
  PanelSoftmax<W>* const softmaxes;
};

template <class W>
class TileTask : Buffers<W> {
  using B = Buffers<W>;
  static constexpr int64_t kRows = kPanelRows<W>, kLineStride = ops::kMaxHeadSize;
  static_assert(kTileKeys <= kLineStride);

 public:
  TileTask(const Sequence& sequence, int64_t group, Range rows, Scratch scratch)
      : B(sequence.plan, round_up(rows.end - rows.begin, kRows), scratch),
        sequence_(sequence),
        plan_(sequence.plan),
        group_(group),
        first_key_(sequence.key + group * plan_.group / plan_.heads_per_key * plan_.key.head),
        first_value_(sequence.value +
                     group * plan_.group / plan_.heads_per_value * plan_.value.head),
        rows_(rows),
        panels_(ceil_div(rows.end - rows.begin, kRows)) {}

  void run() {
    for (int64_t i = 0; i < panels_; ++i) start(panel_at(i));
    const Range slots = slots_seen_by(rows_);
    for (int64_t first = slots.begin / kTileKeys * kTileKeys; first < slots.end;
         first += kTileKeys) {
      tile_ = clip({first, first + kTileKeys}, slots);
      is_packed_ = false;
      for (int64_t i = 0; i < panels_; ++i) attend(panel_at(i));
    }
    for (int64_t i = 0; i < panels_; ++i) finish(panel_at(i));
  }

 private:
  struct Panel {
    int64_t first_row, rows;
    W* queries;
    W* sums;
    PanelSoftmax<W>& softmax;
  };

  Panel panel_at(int64_t index) const {
    const int64_t first_row = rows_.begin + index * kRows;
    return {first_row, lesser(kRows, rows_.end - first_row),
            B::queries + index * kRows * padded(plan_.key_size),
            B::sums + index * kRows * padded(plan_.value_size), B::softmaxes[index]};
  }

  Range slots_seen_by(Range rows) const {
    return visible_slots(sequence_, rows.begin / plan_.group, (rows.end - 1) / plan_.group);
  }

  // Fills a panel with `read(to, row)` for each of its rows, and its spare lanes with `spare`.
  template <class Read>
  void gather_rows(W* to, const Panel& panel, int64_t length, W spare, Read read) const {
    Row row = row_of(plan_, group_, panel.first_row);
    for (int64_t first = 0; first < panel.rows; first += kLanes<W>) {
      for (int lane = 0; lane < kLanes<W>; ++lane, advance(row, plan_, group_)) {
        W* const line = B::lines + lane * kLineStride;
        first + lane < panel.rows ? read(line, row) : fill(line, length, spare);
      }
      transpose(to + first, kRows, B::lines, kLineStride, kLanes<W>, length);
    }
  }

  void start(const Panel& panel) const {
    gather_rows(panel.queries, panel, plan_.key_size, 0,
                [&](W* to, Row row) { Rows<W>::read_query(to, sequence_, row); });
    fill(panel.sums, kRows * padded(plan_.value_size), W{0});
    fill(panel.softmax.highest, kRows, kHidden<W>);
    fill(panel.softmax.total, kRows, W{0});
  }

  void finish(const Panel& panel) const {
    Row row = row_of(plan_, group_, panel.first_row);
    for (int64_t i = 0; i < panel.rows; ++i, advance(row, plan_, group_)) {
      if (i % kLanes<W> == 0) {
        transpose(B::lines, kLineStride, panel.sums + i, kRows, plan_.value_size, kLanes<W>);
      }
      Rows<W>::write_result(sequence_, row, B::lines + i % kLanes<W> * kLineStride,
                            panel.softmax.highest[i], panel.softmax.total[i]);
    }
  }

  void pack_tile() {
    const int64_t count = tile_.end - tile_.begin;
    int64_t key_offsets[kTileKeys], value_offsets[kTileKeys];
    find_slots(sequence_, tile_, key_offsets, value_offsets, [](Stretch) {});
    Rows<W>::read(B::keys, B::key_stride, {first_key_, key_offsets}, count, plan_.key,
                  plan_.key_size);
    fill(B::keys + count * B::key_stride, kLinesAtOnce * B::key_stride, W{0});
    Rows<W>::read(B::values, B::value_stride, {first_value_, value_offsets}, count, plan_.value,
                  plan_.value_size);
    is_packed_ = true;
  }

  // Calls `visit(offset)` for each vector in use of a panel with `count` lines.
  template <class Visit>
  static void for_each_in_panel(const Panel& panel, int64_t count, Visit visit) {
    for (int64_t line = 0; line < count * kRows; line += kRows) {
      for (int64_t at = 0; at < panel.rows; at += kLanes<W>) visit(line + at);
    }
  }

  // Returns whether the bias leaves any key visible.
  bool read_bias(const Panel& panel, Range slots) const {
    const int64_t count = slots.end - slots.begin;
    gather_rows(B::bias, panel, count, kHidden<W>,
                [&](W* to, Row row) { Rows<W>::read_bias(to, sequence_, row, slots); });
    I32 visible{};
    for_each_in_panel(panel, count, [&](int64_t at) {
      visible |= bits_as<I32>(load(B::bias + at) != kHidden<W>);
    });
    return any(visible);
  }

  // Returns the slots that are inside the window of every row.
  Range hide_outside_windows(const Panel& panel, Range slots) const {
    Row row = row_of(plan_, group_, panel.first_row);
    const int64_t last_token = (panel.first_row + panel.rows - 1) / plan_.group;
    const Range shared = clip(visible_slots(sequence_, last_token, row.token), slots);
    if (shared.end - shared.begin == slots.end - slots.begin) return shared;
    for (int64_t i = 0; i < panel.rows; ++i, advance(row, plan_, group_)) {
      const auto hide = [&, scores = B::scores + i](int64_t begin, int64_t end) {
        for (; begin < end; ++begin) scores[(begin - slots.begin) * kRows] = kHidden<W>;
      };
      const Range seen = clip(visible_slots(sequence_, row.token, row.token), slots);
      hide(slots.begin, seen.begin);
      hide(seen.end, slots.end);
    }
    return shared;
  }

  bool values_are_finite(Range slots) const {
    I32 found{};
    for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
      const W* const row = B::values + (slot - tile_.begin) * B::value_stride;
      for (int64_t at = 0; at < plan_.value_size; at += kLanes<W>) {
        found |= bits_as<I32>(load(row + at) * 0 != 0);
      }
    }
    return !any(found);
  }

  void attend(const Panel& panel) {
    const Range slots = clip(slots_seen_by({panel.first_row, panel.first_row + panel.rows}), tile_);
    const int64_t count = slots.end - slots.begin;
    const bool has_bias = plan_.mask || plan_.slopes;
    if (count == 0 || (has_bias && !read_bias(panel, slots))) return;
    if (!is_packed_) pack_tile();

    const PanelKernels<W>& kernels = kPanelKernels<W>[(panel.rows - 1) / kLanes<W>];
    W* const scores = B::scores;
    kernels.score(scores, B::keys + (slots.begin - tile_.begin) * B::key_stride, B::key_stride,
                  count, panel.queries, plan_.key_size);
    if (const auto softcap = static_cast<W>(sequence_.arguments.softcap); softcap > 0) {
      for (int64_t key = 0; key < count; ++key) {
        Rows<W>::cap(scores + key * kRows, panel.rows, softcap);
      }
    }
    if (has_bias) {
      for_each_in_panel(panel, count, [&](int64_t at) {
        store(scores + at, add_bias(load(scores + at), load(B::bias + at)));
      });
    }
    const Range shared = hide_outside_windows(panel, slots);

    const W* const values = B::values + (slots.begin - tile_.begin) * B::value_stride;
    const bool zero_weights_suffice = plan_.mask ? values_are_finite(slots)
                                                 : values_are_finite({slots.begin, shared.begin}) &&
                                                       values_are_finite({shared.end, slots.end});
    if (zero_weights_suffice) {
      kernels.weigh(panel.softmax, scores, count);
      kernels.add(panel.sums, plan_.value_size, panel.softmax.decay, values, B::value_stride, count,
                  scores);
    } else {
      W* const weights = B::bias;
      __builtin_memcpy(weights, scores, count * kRows * sizeof(W));
      kernels.weigh(panel.softmax, weights, count);
      add_visible_values(panel.sums, plan_.value_size, panel.softmax.decay, values, B::value_stride,
                         count, weights, scores, panel.rows);
    }
  }

  const Sequence& sequence_;
  const AttentionPlan& plan_;
  const int64_t group_;
  const std::byte* const first_key_;
  const std::byte* const first_value_;
  const Range rows_;
  const int64_t panels_;
  Range tile_{};
  bool is_packed_ = false;
};

}  // namespace

template <class W>
void TilePath<W>::attend(const Sequence& sequence, int64_t group, Range rows, std::byte* scratch) {
  TileTask<W>(sequence, group, rows, {scratch}).run();
}

template <class W>
int64_t TilePath<W>::scratch_bytes(const AttentionPlan& plan, int64_t rows) {
  Scratch scratch{nullptr};
  Buffers<W>(plan, rows, scratch);
  return scratch.used;
}

template struct TilePath<float>;
template struct TilePath<double>;

}  // namespace hotops::cpu::HOTOPS_ISA::attending
