// Both products of the tile path in vectors. `kVectors` of a panel's line are in use.

#include "backends/cpu/attention/tile_task.h"

namespace hotops::cpu::HOTOPS_ISA::attending {
namespace {

template <class W>
constexpr int kPanelRows = 3 * kLanes<W>;

// A product computes this many lines at once, in registers.
constexpr int kLinesAtOnce = kHasManyRegisters ? 8 : 4;
static_assert(kLinesAtOnce <= kSpareKeys);

// Line i becomes the sum of factors[i * line_stride + step * step_stride] * panel[step].
template <class W, int kVectors>
HOTOPS_INLINE void multiply(Vec<W> (&sums)[kLinesAtOnce][kVectors], const W* factors,
                            int64_t line_stride, int64_t step_stride, const W* panel,
                            int64_t steps) {
  HOTOPS_UNROLL
  for (int line = 0; line < kLinesAtOnce; ++line) {
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) sums[line][i] = Vec<W>{};
  }
#pragma GCC unroll 2
  for (int64_t step = 0; step < steps; ++step, factors += step_stride, panel += kPanelRows<W>) {
    Vec<W> lanes[kVectors];
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      lanes[i] = load(panel + i * kLanes<W>);
      keep_in_register(lanes[i]);
    }
    HOTOPS_UNROLL
    for (int line = 0; line < kLinesAtOnce; ++line) {
      const Vec<W> factor = splat(factors[line * line_stride]);
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) sums[line][i] = fma(factor, lanes[i], sums[line][i]);
    }
  }
}

// Rounds `count` up to kLinesAtOnce.
template <class W, int kVectors>
void score_keys(W* scores, const W* keys, int64_t stride, int64_t count, const W* queries,
                int64_t size) {
  for (int64_t key = 0; key < count; key += kLinesAtOnce) {
    Vec<W> sums[kLinesAtOnce][kVectors];
    multiply(sums, keys + key * stride, stride, 1, queries, size);
    HOTOPS_UNROLL
    for (int line = 0; line < kLinesAtOnce; ++line, scores += kPanelRows<W>) {
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) store(scores + i * kLanes<W>, sums[line][i]);
    }
  }
}

// Rounds `size` up to kLinesAtOnce.
template <class W, int kVectors>
void add_values(W* sums, int64_t size, const W* decay, const W* values, int64_t stride,
                int64_t count, const W* weights) {
  for (int64_t element = 0; element < size; element += kLinesAtOnce) {
    Vec<W> added[kLinesAtOnce][kVectors];
    multiply(added, values + element, 1, stride, weights, count);
    HOTOPS_UNROLL
    for (int line = 0; line < kLinesAtOnce; ++line, sums += kPanelRows<W>) {
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        const int at = i * kLanes<W>;
        store(sums + at, fma(load(sums + at), load(decay + at), added[line][i]));
      }
    }
  }
}

template <class W>
class VectorProducts {
 public:
  using Sum = W;
  static constexpr int kRows = kPanelRows<W>;

  VectorProducts(const AttentionPlan& plan, Scratch&) : plan_(plan) {}

  int64_t query_lines() const { return plan_.key_size; }

  void read_query(W* to, const Sequence& sequence, Row row, W scale) const {
    Rows<W>::read_query(to, sequence, row, scale);
  }

  // What the spare keys hold is not used, but a subnormal number there would be slow.
  void pack(const KeyTile<W>& tile, Range keys) const {
    fill(tile.key(keys.end), kLinesAtOnce * tile.key_stride, W{0});
  }

  void score(const Panel<W>& panel, const KeyTile<W>& tile, Range keys, W) const {
    static constexpr decltype(&score_keys<W, 1>) kByVectors[] = {score_keys<W, 1>, score_keys<W, 2>,
                                                                 score_keys<W, 3>};
    kByVectors[(panel.rows - 1) / kLanes<W>](tile.scores + keys.begin * kRows, tile.key(keys.begin),
                                             tile.key_stride, length_of(keys), panel.queries,
                                             plan_.key_size);
  }

  void add(const Panel<W>& panel, const KeyTile<W>& tile, Range keys) const {
    static constexpr decltype(&add_values<W, 1>) kByVectors[] = {add_values<W, 1>, add_values<W, 2>,
                                                                 add_values<W, 3>};
    const Range lines{keys.begin, keys.begin + round_up(length_of(keys), kWeighedAtOnce)};
    weigh<kRows>(panel, tile.scores, keys, lines, [](W* to, Vec<W> first, Vec<W> second) {
      store(to, first);
      store(to + kRows, second);
    });
    kByVectors[(panel.rows - 1) / kLanes<W>](panel.sums, plan_.value_size, panel.decay,
                                             tile.value(keys.begin), tile.value_stride,
                                             length_of(keys), tile.scores + keys.begin * kRows);
  }

 private:
  const AttentionPlan& plan_;
};

template <class W>
constexpr KernelDescriptor describe() {
  return {
      .name = HOTOPS_KERNEL_NAME("tiles"),
      .ragged_name = HOTOPS_KERNEL_NAME("ragged"),
      .tile = {kPanelRows<W>, kTileKeys},
      .packing = Packing::kKeysAndValues,
      .most_rows = 192,
      .suits = [](const AttentionPlan& plan, int64_t) { return sums_in<W>(plan); },
      .scratch_bytes = TileTask<VectorProducts<W>>::scratch_bytes,
      .attend =
          [](const Sequence& sequence, const Task& task, std::byte* scratch) {
            TileTask<VectorProducts<W>>(sequence, task, {scratch}).run();
          },
  };
}

}  // namespace

constinit const KernelDescriptor kTiles = describe<float>(), kTilesFloat64 = describe<double>();

}  // namespace hotops::cpu::HOTOPS_ISA::attending
