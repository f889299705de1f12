#pragma once

// Takes many rows of one group through their keys, a tile at a time.

#include "backends/cpu/attention/panel.h"

namespace hotops::cpu::HOTOPS_ISA::attending {

// Tiles start at multiples of this, so a row's sums do not depend on which rows share its task.
constexpr int64_t kTileKeys = 128;
// A product may read so many keys past a tile's last, and write their scores.
constexpr int64_t kSpareKeys = 8;

// A stride of an odd number of cache lines spreads a column over all the sets of the cache.
template <class W>
constexpr int64_t spread(int64_t size) {
  constexpr int64_t kLine = kCacheLineBytes / sizeof(W);
  return (padded(size) / kLine | 1) * kLine;
}

// Dense copies of a tile's rows. Keys count from the start of the tile.
template <class W>
struct KeyTile {
  W* key(int64_t number) const { return keys + number * key_stride; }
  W* value(int64_t number) const { return values + number * value_stride; }

  int64_t key_stride, value_stride;
  W* keys;
  W* values;  // all finite, so that a weight of 0 cancels them
  W* scores;  // one panel
};

template <class Products, class W = Products::Sum>
struct TileBuffers {
  static constexpr int kRows = Products::kRows;

  TileBuffers(const AttentionPlan& plan, int64_t rows, Scratch& scratch)
      : products(plan, scratch),
        tile{spread<W>(plan.key_size), spread<W>(plan.value_size),
             scratch.take<W>((kTileKeys + kSpareKeys) * spread<W>(plan.key_size)),
             scratch.take<W>(kTileKeys * spread<W>(plan.value_size)),
             scratch.take<W>((kTileKeys + kSpareKeys) * kRows)},
        query_lines(padded(products.query_lines())),
        panel_size((query_lines + padded(plan.value_size) + 3) * kRows),
        panels(scratch.take<W>(ceil_div(rows, kRows) * panel_size)),
        bias(scratch.take<W>(kTileKeys * kRows)),
        lines(scratch.take<W>(kLanes<W> * ops::kMaxHeadSize)) {}

  Products products;
  const KeyTile<W> tile;
  const int64_t query_lines, panel_size;
  W* const panels;
  W* const bias;   // one panel
  W* const lines;  // rows on their way into or out of a panel
};

// `Products` multiplies a panel by a tile's keys, in `score`, and by its values, in `add`.
template <class Products, class W = Products::Sum>
class TileTask : TileBuffers<Products> {
  using B = TileBuffers<Products>;
  using Panel = attending::Panel<W>;
  static constexpr int64_t kRows = Products::kRows, kLineStride = ops::kMaxHeadSize;
  static_assert(kTileKeys <= kLineStride);

 public:
  using B::products;

  static int64_t scratch_bytes(const AttentionPlan& plan, int64_t, int64_t rows) {
    Scratch scratch{nullptr};
    B(plan, rows, scratch);
    return scratch.used;
  }

  TileTask(const Sequence& sequence, const Task& task, Scratch scratch)
      : B(sequence.plan, length_of(task.rows), scratch),
        sequence_(sequence),
        plan_(sequence.plan),
        group_(task.groups.begin),
        first_key_(sequence.key + group_ * plan_.group / plan_.heads_per_key * plan_.key.head),
        first_value_(sequence.value +
                     group_ * plan_.group / plan_.heads_per_value * plan_.value.head),
        rows_(task.rows),
        scale_(score_scale<W>(sequence, group_ * plan_.group)) {}

  void run() {
    const int64_t panels = ceil_div(length_of(rows_), kRows);
    for (int64_t i = 0; i < panels; ++i) start(panel_at(i));
    const Range slots = slots_seen_by(rows_);
    for (origin_ = slots.begin / kTileKeys * kTileKeys; origin_ < slots.end; origin_ += kTileKeys) {
      slots_ = clip({origin_, origin_ + kTileKeys}, slots);
      is_packed_ = false;
      for (int64_t i = 0; i < panels; ++i) attend(panel_at(i));
    }
    for (int64_t i = 0; i < panels; ++i) finish(panel_at(i));
  }

 private:
  Panel panel_at(int64_t index) const {
    const int64_t first_row = rows_.begin + index * kRows;
    W* const queries = B::panels + index * B::panel_size;
    W* const sums = queries + B::query_lines * kRows;
    W* const highest = sums + padded(plan_.value_size) * kRows;
    return {first_row,
            lesser(kRows, rows_.end - first_row),
            queries,
            sums,
            highest,
            highest + kRows,
            highest + 2 * kRows};
  }

  Range keys_in(Range slots) const { return {slots.begin - origin_, slots.end - origin_}; }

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
    gather_rows(panel.queries, panel, products.query_lines(), 0,
                [&](W* to, Row row) { products.read_query(to, sequence_, row, scale_); });
    fill(panel.sums, kRows * padded(plan_.value_size), W{0});
    fill(panel.highest, kRows, kHidden<W>);
    fill(panel.total, kRows, W{0});
  }

  void finish(const Panel& panel) const {
    Row row = row_of(plan_, group_, panel.first_row);
    for (int64_t i = 0; i < panel.rows; ++i, advance(row, plan_, group_)) {
      if (i % kLanes<W> == 0) {
        transpose(B::lines, kLineStride, panel.sums + i, kRows, plan_.value_size, kLanes<W>);
      }
      Rows<W>::write_result(sequence_, row, B::lines + i % kLanes<W> * kLineStride,
                            panel.highest[i], panel.total[i]);
    }
  }

  void pack_tile() {
    const Range keys = keys_in(slots_);
    int64_t key_offsets[kTileKeys];
    int64_t* const value_offsets = value_offsets_ + keys.begin;
    find_slots(sequence_, slots_, key_offsets, value_offsets);
    Rows<W>::read(B::tile.key(keys.begin), B::tile.key_stride, {first_key_, key_offsets},
                  length_of(keys), plan_.key, plan_.key_size);
    Rows<W>::read(B::tile.value(keys.begin), B::tile.value_stride, {first_value_, value_offsets},
                  length_of(keys), plan_.value, plan_.value_size);
    has_nonfinite_ = false;
    for (int64_t key = keys.begin; key < keys.end; ++key) {
      has_nonfinite_ |= is_nonfinite_[key] = clear_nonfinite(B::tile.value(key), plan_.value_size);
    }
    products.pack(B::tile, keys);
    is_packed_ = true;
  }

  static bool clear_nonfinite(W* row, int64_t size) {
    Vec<W> zeros{};
    for (int64_t at = 0; at < size; at += kLanes<W>) zeros = fma(load(row + at), Vec<W>{}, zeros);
    if (!any(bits_as<I32>(zeros != 0))) return false;
    for (int64_t at = 0; at < size; at += kLanes<W>) {
      store(row + at, load(row + at) * 0 == 0 ? load(row + at) : Vec<W>{});
    }
    return true;
  }

  // Gives what `pack_tile` cleared to the rows that see it. No weight changes an infinity or a NaN.
  void add_nonfinite(const Panel& panel, Range keys, const W* scores) const {
    for (int64_t key = keys.begin; key < keys.end; ++key, scores += kRows) {
      if (!is_nonfinite_[key]) continue;
      Rows<W>::read(B::lines, 0, {first_value_, value_offsets_ + key}, 1, plan_.value,
                    plan_.value_size);
      for (int64_t element = 0; element < plan_.value_size; ++element) {
        if (B::lines[element] * 0 == 0) continue;
        W* const sums = panel.sums + element * kRows;
        for (int64_t at = 0; at < panel.rows; at += kLanes<W>) {
          const Vec<W> sum = load(sums + at);
          store(sums + at, load(scores + at) == kHidden<W> ? sum : sum + B::lines[element]);
        }
      }
    }
  }

  // Returns whether the bias leaves any key visible.
  bool read_bias(const Panel& panel, Range slots) const {
    const int64_t count = length_of(slots);
    gather_rows(B::bias, panel, count, kHidden<W>,
                [&](W* to, Row row) { Rows<W>::read_bias(to, sequence_, row, slots); });
    I32 visible{};
    for_each_in_panel<kRows>(panel, count, [&](int64_t at) {
      visible |= bits_as<I32>(load(B::bias + at) != kHidden<W>);
    });
    return any(visible);
  }

  void hide_outside_windows(const Panel& panel, Range slots) const {
    Row row = row_of(plan_, group_, panel.first_row);
    const int64_t last_token = (panel.first_row + panel.rows - 1) / plan_.group;
    const Range shared = clip(visible_slots(sequence_, last_token, row.token), slots);
    if (length_of(shared) == length_of(slots)) return;
    for (int64_t i = 0; i < panel.rows; ++i, advance(row, plan_, group_)) {
      const auto hide = [scores = B::tile.scores + i](Range keys) {
        for (int64_t key = keys.begin; key < keys.end; ++key) scores[key * kRows] = kHidden<W>;
      };
      const Range seen = clip(visible_slots(sequence_, row.token, row.token), slots);
      hide(keys_in({slots.begin, seen.begin}));
      hide(keys_in({seen.end, slots.end}));
    }
  }

  void attend(const Panel& panel) {
    const Range slots =
        clip(slots_seen_by({panel.first_row, panel.first_row + panel.rows}), slots_);
    const Range keys = keys_in(slots);
    const int64_t count = length_of(slots);
    const bool has_bias = plan_.mask || plan_.slopes;
    if (count == 0 || (has_bias && !read_bias(panel, slots))) return;
    if (!is_packed_) pack_tile();

    W *const scores = B::tile.scores + keys.begin * kRows, *const bias = B::bias;
    products.score(panel, B::tile, keys, scale_);
    if (const auto softcap = static_cast<W>(sequence_.arguments.softcap); softcap > 0) {
      for (int64_t key = 0; key < count; ++key) {
        Rows<W>::cap(scores + key * kRows, panel.rows, softcap);
      }
    }
    if (has_bias) {
      for_each_in_panel<kRows>(panel, count, [=](int64_t at) {
        store(scores + at, add_bias(load(scores + at), load(bias + at)));
      });
    }
    hide_outside_windows(panel, slots);
    if (has_nonfinite_) __builtin_memcpy(bias, scores, count * kRows * sizeof(W));
    products.add(panel, B::tile, keys);
    if (has_nonfinite_) add_nonfinite(panel, keys, bias);
  }

  const Sequence& sequence_;
  const AttentionPlan& plan_;
  const int64_t group_;
  const std::byte* const first_key_;
  const std::byte* const first_value_;
  const Range rows_;
  const W scale_;
  // Of the present tile.
  int64_t origin_ = 0;
  Range slots_{};  // those that some row sees
  bool is_packed_ = false, has_nonfinite_ = false;
  bool is_nonfinite_[kTileKeys];
  int64_t value_offsets_[kTileKeys];
};

}  // namespace hotops::cpu::HOTOPS_ISA::attending
