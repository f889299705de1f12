// Both products of the tile path on AMX, for bfloat16. A lane of a panel is then a pair of
// consecutive steps of the sum, kept in the bits of a float.

#include "backends/cpu/attention/tile_task.h"
#include "backends/cpu/simd/tiles.h"

namespace hotops::cpu::HOTOPS_ISA::attending {
namespace {

// A product takes this many rows, lines and steps at a time: two by two tiles.
constexpr int kSide = 2 * kAmxRows;

struct Pairs {
  const float* first;
  int64_t stride;
};

// Rounds `lines` up to kSide. `pairs` is a multiple of kAmxRows.
template <class Tiles>
void multiply(void* unit, float* sums, int64_t lines, Pairs factors, Pairs panel, int64_t pairs) {
  Tiles& tiles = *static_cast<Tiles*>(unit);
  const int64_t factor_bytes = factors.stride * sizeof(float);
  const int64_t panel_bytes = panel.stride * sizeof(float);
  constexpr int64_t kSumBytes = kSide * sizeof(float);
  for (int64_t line = 0; line < lines; line += kSide, sums += kSide * kSide) {
    tiles.zero(tmm<0>);
    tiles.zero(tmm<1>);
    tiles.zero(tmm<2>);
    tiles.zero(tmm<3>);
    for (int64_t pair = 0; pair < pairs; pair += kAmxRows) {
      const float* const upper = factors.first + line * factors.stride + pair;
      const float* const left = panel.first + pair * panel.stride;
      tiles.load(tmm<4>, upper, factor_bytes);
      tiles.load(tmm<6>, left, panel_bytes);
      tiles.dot_bfloat16(tmm<0>, tmm<4>, tmm<6>);
      tiles.load(tmm<7>, left + kAmxRows, panel_bytes);
      tiles.dot_bfloat16(tmm<1>, tmm<4>, tmm<7>);
      tiles.load(tmm<5>, upper + kAmxRows * factors.stride, factor_bytes);
      tiles.dot_bfloat16(tmm<2>, tmm<5>, tmm<6>);
      tiles.dot_bfloat16(tmm<3>, tmm<5>, tmm<7>);
    }
    tiles.store(tmm<0>, sums, kSumBytes);
    tiles.store(tmm<1>, sums + kAmxRows, kSumBytes);
    tiles.store(tmm<2>, sums + kAmxRows * kSide, kSumBytes);
    tiles.store(tmm<3>, sums + kAmxRows * kSide + kAmxRows, kSumBytes);
  }
}

// Of the upper halves of their bits.
HOTOPS_INLINE F32 pair_up(U32 first, U32 second) {
  return bits_as<F32>(first >> 16 | (second & 0xffff0000));
}

// In place, and padded with zeros to whole steps.
void narrow_row(float* row, int64_t size) {
  auto* const narrow = reinterpret_cast<BFloat16*>(row);
  for (int64_t at = 0; at < round_up(size, kSide); at += 2 * kLanes<float>) {
    const auto part = [=](int64_t i) { return i < size ? load(row + i) : F32{}; };
    store_two(narrow + at, part(at), part(at + kLanes<float>));
  }
}

// Counted from the start of the tile, so that a key's place in a sum depends on its slot alone.
Range whole_steps(Range keys) { return {keys.begin / kSide * kSide, round_up(keys.end, kSide)}; }

class AmxProducts {
 public:
  using Sum = float;
  static constexpr int kRows = kSide;

  AmxProducts(const AttentionPlan& plan, Scratch& scratch)
      : plan_(plan),
        columns_(scratch.take<float>(round_up(plan.value_size, kSide) * kColumnStride)),
        added_(scratch.take<float>(round_up(plan.value_size, kSide) * kRows)) {}

  template <class Tiles>
  void use(Tiles& tiles) {
    unit_ = &tiles;
    multiply_ = multiply<Tiles>;
  }

  int64_t query_lines() const { return round_up(plan_.key_size, kSide) / 2; }

  // Scaling it would round it, so the scores are scaled instead.
  void read_query(float* to, const Sequence& sequence, Row row, float) const {
    Rows<float>::read_query(to, sequence, row, 1);
    narrow_row(to, plan_.key_size);
  }

  void pack(const KeyTile<float>& tile, Range keys) const {
    for (int64_t key = keys.begin; key < keys.end; ++key) narrow_row(tile.key(key), plan_.key_size);
    const Range steps = whole_steps(keys);
    fill(tile.value(steps.begin), (keys.begin - steps.begin) * tile.value_stride, 0.0f);
    fill(tile.value(keys.end), (steps.end - keys.end) * tile.value_stride, 0.0f);
    for (int64_t key = steps.begin; key < steps.end; key += 2) {
      float *const first = tile.value(key), *const second = tile.value(key + 1);
      for (int64_t at = 0; at < plan_.value_size; at += kLanes<float>) {
        store(first + at, pair_up(bits_as<U32>(load(first + at)), bits_as<U32>(load(second + at))));
      }
    }
    transpose(columns_ + steps.begin / 2, kColumnStride, tile.value(steps.begin),
              2 * tile.value_stride, (steps.end - steps.begin) / 2, plan_.value_size);
  }

  void score(const Panel<float>& panel, const KeyTile<float>& tile, Range keys, float scale) const {
    const Range steps = whole_steps(keys);
    multiply_(unit_, tile.scores + steps.begin * kRows, steps.end - steps.begin,
              {tile.key(steps.begin), tile.key_stride}, {panel.queries, kRows}, query_lines());
    float* const scores = tile.scores + keys.begin * kRows;
    for_each_in_panel<kRows>(panel, keys.end - keys.begin,
                             [=](int64_t at) { store(scores + at, load(scores + at) * scale); });
  }

  void add(const Panel<float>& panel, const KeyTile<float>& tile, Range keys) const {
    const Range steps = whole_steps(keys);
    // Ties round up, for fewer instructions. That may lose a NaN, but the total keeps it.
    weigh<kRows>(panel, tile.scores, keys, steps, [](float* to, F32 first, F32 second) {
      store(to, pair_up(bits_as<U32>(first) + 0x8000, bits_as<U32>(second) + 0x8000));
    });
    multiply_(unit_, added_, plan_.value_size, {columns_ + steps.begin / 2, kColumnStride},
              {tile.scores + steps.begin * kRows, 2 * kRows}, (steps.end - steps.begin) / 2);
    for_each_in_panel<kRows>(
        panel, plan_.value_size,
        [sums = panel.sums, decay = panel.decay, added = added_](int64_t at) {
          store(sums + at,
                fma(load(sums + at), load(decay + (at & (kRows - 1))), load(added + at)));
        });
  }

 private:
  static constexpr int64_t kColumnStride = spread<float>(kTileKeys / 2);

  const AttentionPlan& plan_;
  float* const columns_;  // the tile's values, with a line for each element
  float* const added_;    // one panel
  // Without their type, so that the real tiles and the stand-in share all the other code.
  void* unit_ = nullptr;
  decltype(&multiply<AmxStandIn>) multiply_ = nullptr;
};

template <class Tiles>
constexpr KernelDescriptor describe() {
  return {
      .name = HOTOPS_AMX_KERNEL_NAME("tiles", Tiles),
      .ragged_name = HOTOPS_AMX_KERNEL_NAME("ragged", Tiles),
      .features = feature::kAmxBf16 | (Tiles::kIsStandIn ? feature::kAmxStandIn : 0),
      .tile = {AmxProducts::kRows, kTileKeys},
      .packing = Packing::kKeysAndValues,
      .most_rows = 512,
      .suits = [](const AttentionPlan& plan,
                  int64_t) { return plan.query.dtype == DType::kBFloat16; },
      .scratch_bytes = TileTask<AmxProducts>::scratch_bytes,
      .attend =
          [](const Sequence& sequence, const Task& task, std::byte* scratch) {
            Tiles tiles(amx_config(kAmxRows));
            TileTask<AmxProducts> work(sequence, task, {scratch});
            work.products.use(tiles);
            work.run();
          },
  };
}

}  // namespace

constinit const KernelDescriptor kTilesOnAmxStandIn = describe<AmxStandIn>();
#if HOTOPS_VECTOR_BYTES == 64
constinit const KernelDescriptor kTilesOnAmx = describe<Amx>();
#endif

}  // namespace hotops::cpu::HOTOPS_ISA::attending
