#pragma once

// Attention in 16-bit floats on NVIDIA's tensor cores. Scores and sums stay in registers, as the
// fragments of device/fragments.cuh. One kernel serves both dtypes, which differ in little but the
// two products.

#include "backends/simt/attention/results.cuh"
#include "backends/simt/attention/tensor_core_shapes.cuh"
#include "backends/simt/device/reduce.cuh"

namespace hotops::simt::attention {

template <class Shape>
class TensorCoreTiler {
  using Shared = TensorCoreShared<Shape>;
  using KeyTile = typename Shared::KeyTile;
  using ValueTile = typename Shared::ValueTile;
  static constexpr int kBlock = Shared::kBlock, kKeys = Shared::kKeys, kStages = Shape::kStages;
  static constexpr int kBands = Shape::kBands, kWarpKeys = Shape::kWarpKeys;
  static constexpr int kValueSize = Shape::kValueSize;
  // Of each warp in the two products, and of each lane.
  static constexpr int kTerms = Shape::kKeySize / Shape::kColumnWarps;
  static constexpr int kColumns = kValueSize / Shape::kColumnWarps;
  static constexpr int kOwnRows = 2 * kBands, kOwnKeys = kWarpKeys / 4;

  using Scores = float[kBands][kWarpKeys / 8][4];

 public:
  __device__ __forceinline__ TensorCoreTiler(const Params& p, Shared& shared)
      : p_(p), shared_(shared), task_(shared.task) {}

  // Each barrier frees one tile, whose next contents start to load at once. Copies so run `lead`
  // steps ahead, and the first turns of the loop only start them.
  __device__ __forceinline__ void run() {
    constexpr int kPending = 2 * (kStages - 1);
    const int lead = kStages + reads_once();
    start();
    int turn = -lead;  // negative before the first step, and then its parity
    for (int64_t slot = task_.context.begin - lead * kKeys; slot < task_.context.end;
         slot += kKeys, turn = turn < 0 ? turn + 1 : turn ^ 1) {
      const int64_t later_slot = slot + lead * kKeys;
      const int later = turn + lead;
      const bool multiplies = turn >= 0 && has_rows();
      const bool takes_queries = Shape::kHoldsQueries && turn == -1;
      const Place place = look_up(later_slot);

      if (turn >= 0) {
        wait_for_copies<kPending>();
        if (p_.plan.cache_width == 1) KeyTile(keys(turn)).widen(p_.plan);
      }
      __syncthreads();
      if (turn > -lead && later_slot - kKeys < task_.context.end) copy_values(later - 1);
      commit_copies();
      Scores scores = {};
      if (multiplies && is_half()) multiply_keys<Half>(scores, turn);
      if (multiplies && !is_half()) multiply_keys<BFloat16>(scores, turn);
      if (threadIdx.x < kKeys) {
        shared_.offsets[later & 1].set(p_.plan, threadIdx.x, place, shared_.task);
      }

      if (takes_queries || (turn >= 0 && !reads_once())) {
        wait_for_copies<kPending>();
        if (turn >= 0 && p_.plan.cache_width == 1) ValueTile(values(turn)).widen(p_.plan);
      }
      __syncthreads();
      if (!reads_once() && later_slot < task_.context.end) copy_keys(later);
      commit_copies();
      if (takes_queries) take_queries();
      if (turn < 0) continue;
      const bool hides = may_hide(task_, slot, kKeys);
      if (hides && may_hide_a_key(task_, slot)) {
        set_infinities_aside(turn, slot);
        __syncthreads();
      }
      if (!multiplies) continue;
      if constexpr (Shape::kColumnWarps > 1) add_up_parts(scores);
      if (!scales_late()) {
        adjust(scores, slot);
      } else if (hides) {
        apply_window(scores, slot);
      }
      raise_tallies(scores);
      if (is_half()) {
        add_values<Half>(scores, turn);
      } else {
        add_values<BFloat16>(scores, turn);
      }
    }
    write();
  }

 private:
  __device__ __forceinline__ static int warp() { return ptx::unhoisted_thread() / kCrew; }
  __device__ __forceinline__ static int column_warp() { return warp() % Shape::kColumnWarps; }
  __device__ __forceinline__ static int key_warp() {
    return warp() / Shape::kColumnWarps % Shape::kKeyWarps;
  }
  __device__ __forceinline__ static int first_row() {
    return warp() / (Shape::kColumnWarps * Shape::kKeyWarps) % Shape::kRowWarps * kBands * 16;
  }
  __device__ __forceinline__ static int row_of(int own_row) {
    return first_row() + own_row * 8 + fragment_row(0);
  }
  __device__ __forceinline__ bool has_rows() const {
    return Shape::kRowWarps == 1 || first_row() < task_.rows;
  }

  __device__ __forceinline__ bool is_half() const { return p_.plan.query.dtype == DType::kFloat16; }

  // Values that lie in the keys need no tile, so theirs takes every other step's keys.
  __device__ __forceinline__ bool reads_once() const {
    return Shape::kColumnWarps > 1 && p_.values_lie_in_keys;
  }
  __device__ __forceinline__ uint16_t* keys(int turn) const {
    return shared_.steps.tiles + (kStages > 1 || reads_once() ? turn & 1 : 0) * KeyTile::kElements;
  }
  __device__ __forceinline__ uint16_t* values(int turn) const {
    if (reads_once()) return keys(turn);
    return shared_.steps.tiles + Shared::kFirstValue +
           (kStages > 1 ? turn & 1 : 0) * ValueTile::kElements;
  }
  __device__ __forceinline__ uint16_t* queries() const {
    return shared_.steps.tiles + Shared::kFirstQuery;
  }

  // Plain scores keep their order under a positive scale, which can then wait for the exponential.
  __device__ __forceinline__ bool scales_late() const {
    return !changes_scores(p_) && task_.scale > 0 && task_.scale < 1e30f;
  }
  __device__ __forceinline__ float late_scale() const { return scales_late() ? task_.scale : 1; }
  __device__ __forceinline__ float to_exponent() const { return late_scale() * 1.44269504f; }

  __device__ __forceinline__ void start() {
    typename Shared::QueryTile(queries()).copy(
        queries_of(p_, task_, 2), [&](int row) { return query_offset(p_, task_, row); });
    commit_copies();
    for (int at = ptx::unhoisted_thread(); at < Shared::kRows * kValueSize / 16; at += kBlock) {
      shared_.infinities[at / (kValueSize / 16)][at % (kValueSize / 16)] = 0;
    }
#pragma unroll
    for (Tally& tally : tallies_) tally = {kHidden, 0};
  }

  __device__ __forceinline__ Place look_up(int64_t first_slot) const {
    if (threadIdx.x >= kKeys) return nowhere();
    return place_of(p_.plan, p_.given, task_.context, first_slot + threadIdx.x);
  }

  __device__ __forceinline__ void copy_keys(int turn) const {
    KeyTile(keys(turn)).copy(keys_of(p_, task_, p_.plan.cache_width), [&](int key) {
      return shared_.offsets[turn & 1].keys[key];
    });
  }

  __device__ __forceinline__ void copy_values(int turn) const {
    const int width = p_.plan.cache_width;
    ValueTile(values(turn))
        .copy(reads_once() ? keys_of(p_, task_, width) : values_of(p_, task_, width),
              [&](int key) { return shared_.offsets[turn & 1].values[key]; });
  }

  __device__ __forceinline__ void take_queries() {
    if constexpr (Shape::kHoldsQueries) {
      const uint16_t* const own =
          queries() + first_row() * KeyTile::kPitch + column_warp() * kTerms;
#pragma unroll
      for (int term = 0; term < kTerms; term += 16) {
        load_left(queries_[term / 16], own + term, KeyTile::kPitch);
      }
    }
  }

  template <class T>
  __device__ __forceinline__ void multiply_keys(Scores& scores, int turn) const {
    constexpr int kPitch = KeyTile::kPitch;
    const uint16_t* const own =
        keys(turn) + key_warp() * kWarpKeys * kPitch + column_warp() * kTerms;
#pragma unroll
    for (int term = 0; term < kTerms; term += 16) {
      if constexpr (Shape::kHoldsQueries) {
#pragma unroll
        for (int key = 0; key < kWarpKeys; key += 16) {
          uint32_t b[4];
          load_right(b, own + key * kPitch + term, kPitch);
          ptx::mma<T>(scores[0][key / 8], queries_[term / 16], {b[0], b[1]});
          ptx::mma<T>(scores[0][key / 8 + 1], queries_[term / 16], {b[2], b[3]});
        }
      } else {
        multiply_shared<T>(scores, queries() + first_row() * kPitch + term, kPitch, own + term,
                           kPitch);
      }
    }
    if constexpr (Shape::kColumnWarps > 1) {
#pragma unroll
      for (int i = 0; i < kWarpKeys / 8; ++i) {
        const float* const part = scores[0][i];
        Floats{{part[0], part[1], part[2], part[3]}}.store(
            &shared_.steps.score_parts[i * kBlock + threadIdx.x]);
      }
    }
  }

  // The warps of a row add in the same order, so they agree on every bit.
  __device__ __forceinline__ void add_up_parts(Scores& scores) const {
    const Floats* const parts = shared_.steps.score_parts + threadIdx.x - column_warp() * kCrew;
#pragma unroll
    for (int i = 0; i < kWarpKeys / 8; ++i) {
#pragma unroll
      for (int other = 0; other < Shape::kColumnWarps; ++other) {
        const Floats part = Floats::load(parts + i * kBlock + other * kCrew);
#pragma unroll
        for (int item = 0; item < 4; ++item) {
          scores[0][i][item] =
              other == 0 ? part.items[item] : scores[0][i][item] + part.items[item];
        }
      }
    }
  }

  // A tensor core cannot skip a hidden key, and 0 times infinity or NaN is NaN. So those are
  // cleared among the values, and noted for the rows that do see them.
  __device__ __forceinline__ void set_infinities_aside(int turn, int64_t first_slot) const {
    constexpr uint32_t kSigns = 0x80008000;
    const uint32_t infinity = is_half() ? 0x7c00 : 0x7f80, exponents = infinity * 0x10001;
#pragma unroll 1
    for (unsigned at = ptx::unhoisted_thread() * 8; at < kKeys * kValueSize; at += kBlock * 8) {
      const int key = at / kValueSize, column = at % kValueSize;
      uint16_t* const eight = values(turn) + key * ValueTile::kPitch + column;
      const Words pack = Words::load(eight);
      uint32_t carries = 0;  // out of exponents that are all ones
#pragma unroll
      for (const uint32_t word : pack.items) carries |= (word & exponents) + (kSigns - exponents);
      if ((carries & kSigns) == 0) continue;
      uint32_t found = 0;
#pragma unroll 1
      for (int i = 0; i < 8; ++i) {
        if ((eight[i] & infinity) != infinity) continue;
        found |= ((eight[i] & 0x7fff) > infinity ? 3u : 1u << (eight[i] >> 15)) << 2 * i;
        eight[i] = 0;
      }
#pragma unroll 1
      for (int row = 0; row < task_.rows; ++row) {
        if (!Sight(p_, task_, row, first_slot).sees(key)) continue;
        atomicOr(&shared_.infinities[row][column / 16], found << column % 16 * 2);
      }
    }
  }

  // A lane's keys, counted from its first so that they are constants.
  struct KeyOf {
    __device__ __forceinline__ int operator()(int index) const { return index / 2 * 8 + index % 2; }
  };
  __device__ __forceinline__ Sight sight_of(int own_row, int64_t first_slot) const {
    return {p_, task_, row_of(own_row), first_slot + key_warp() * kWarpKeys + fragment_column(0)};
  }

  template <int kCount>
  __device__ __forceinline__ static float& at(float (&fragments)[kBands][kCount][4], int own_row,
                                              int index) {
    return fragments[own_row / 2][index / 2][own_row % 2 * 2 + index % 2];
  }

  __device__ __forceinline__ void apply_window(Scores& scores, int64_t first_slot) const {
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) {
      const Sight sight = sight_of(row, first_slot);
#pragma unroll
      for (int i = 0; i < kOwnKeys; ++i) {
        if (!sight.is_in_window(KeyOf{}(i))) at(scores, row, i) = kHidden;
      }
    }
  }

  // Batches of a row's scores take turns in the first registers. The loop can so stay rolled, and
  // the addresses of a batch's mask fit beside the sums.
  __device__ __forceinline__ void adjust(Scores& scores, int64_t first_slot) const {
    constexpr int kCount = kOwnRows * kOwnKeys, kBatch = lesser(kOwnKeys, 8);
    const auto score = [&](int i) -> float& { return at(scores, i / kOwnKeys, i % kOwnKeys); };
#pragma unroll 1
    for (int first = 0; first < kCount; first += kBatch) {
      float batch[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) batch[i] = score(i) * task_.scale;
      sight_of(first / kOwnKeys, first_slot + KeyOf{}(first % kOwnKeys)).adjust(batch, KeyOf{});
#pragma unroll
      for (int i = 0; i < kCount - kBatch; ++i) score(i) = score(i + kBatch);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) score(kCount - kBatch + i) = batch[i];
    }
  }

  // The four lanes of a row agree on its highest score, but add up their totals only in the end.
  __device__ __forceinline__ void raise_tallies(Scores& scores) {
    float highest[kOwnRows];
    bool has_risen = false;
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) {
      highest[row] = tallies_[row].highest;
#pragma unroll
      for (int i = 0; i < kOwnKeys; ++i) highest[row] = fmaxf(highest[row], at(scores, row, i));
      highest[row] = reduce(highest[row], 4, Max{});
      has_risen |= highest[row] > tallies_[row].highest;
    }
    if (has_risen) {
#pragma unroll
      for (int row = 0; row < kOwnRows; ++row) {
        Tally& tally = tallies_[row];
        const float factor =
            ptx::exp2_flushed((tally.highest - shift_for(highest[row])) * to_exponent());
        tally = {highest[row], tally.total * factor};
#pragma unroll
        for (int i = 0; i < kColumns / 4; ++i) at(sums_, row, i) *= factor;
      }
    }
  }

  __device__ __forceinline__ void weigh(Scores& scores) {
    const float factor = to_exponent();
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) {
      const float shift = shift_for(tallies_[row].highest);
      float total = 0;
#pragma unroll
      for (int i = 0; i < kOwnKeys; ++i) {
        float& score = at(scores, row, i);
        total += score = ptx::exp2_flushed((score - shift) * factor);
      }
      tallies_[row].total += total;
    }
  }

  // Two fragments of weights, side by side, have the layout of one left operand.
  template <class T>
  __device__ __forceinline__ void add_values(Scores& weights, int turn) {
    weigh(weights);
    constexpr int kPitch = ValueTile::kPitch;
    const uint16_t* const own =
        values(turn) + key_warp() * kWarpKeys * kPitch + column_warp() * kColumns;
#pragma unroll
    for (int key = 0; key < kWarpKeys; key += 16) {
      uint32_t a[kBands][4];
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float* const pair = weights[band][key / 8 + i / 2] + i % 2 * 2;
          a[band][i] = round_pair<T>(pair[0], pair[1]);
        }
      }
#pragma unroll
      for (int column = 0; column < kColumns; column += 16) {
        uint32_t b[4];
        load_right_by_term(b, own + key * kPitch + column, kPitch);
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          ptx::mma<T>(sums_[band][column / 8], a[band], {b[0], b[1]});
          ptx::mma<T>(sums_[band][column / 8 + 1], a[band], {b[2], b[3]});
        }
      }
    }
  }

  // Through shared memory, so that neighbouring threads write neighbouring columns.
  __device__ __forceinline__ void write() {
    wait_for_copies<0>();  // there may have been no step
    __syncthreads();
    if (has_rows()) share_sums();
    __syncthreads();
    const int rows = task_.rows;
    if (static_cast<int>(threadIdx.x) < rows) close_row(threadIdx.x);
    __syncthreads();
    const bool is_whole = task_.pieces == 1;
#pragma unroll 2
    for (unsigned at = ptx::unhoisted_thread() * 4; at < 1u * rows * kValueSize; at += kBlock * 4) {
      const int row = at / kValueSize, column = at % kValueSize;
      if (!is_written(p_, column)) continue;
      const Floats sums = joined_sums(row, column);
      const int64_t offset = shared_.results.offsets[row];
      if (is_whole) {
        store_results(p_, p_.plan.out.dtype, offset, column, sums, shared_.results.factors[row]);
      } else {
        sums.store(p_.partials.sums + offset + column);
      }
    }
  }

  __device__ __forceinline__ void share_sums() {
    auto& results = shared_.results;
#pragma unroll
    for (int own = 0; own < kOwnRows; ++own) {
      const int row = row_of(own);
      const float total = reduce(tallies_[own].total, 4, Sum{});
      if (fragment_column(0) == 0 && column_warp() == 0) {
        results.tallies[key_warp()][row] = {tallies_[own].highest * late_scale(), total};
      }
      float* const to = &results.sums[key_warp()][row][column_warp() * kColumns];
#pragma unroll
      for (int i = 0; i < kColumns / 4; i += 2) {
        const Pack<float, 2> pair{{at(sums_, own, i), at(sums_, own, i + 1)}};
        pair.store(to + i * 4 + fragment_column(0));
      }
    }
  }

  // Does once what all the columns of a row have in common.
  __device__ __forceinline__ void close_row(int row) const {
    auto& results = shared_.results;
    Tally tally = results.tallies[0][row];
    if constexpr (Shape::kKeyWarps > 1) {
#pragma unroll
      for (const auto& part : results.tallies) {
        tally.highest = fmaxf(tally.highest, part[row].highest);
      }
      tally.total = 0;
#pragma unroll
      for (int part = 0; part < Shape::kKeyWarps; ++part) {
        const auto [highest, total] = results.tallies[part][row];
        const float share = results.shares[part][row] = __expf(highest - shift_for(tally.highest));
        tally.total = fmaf(total, share, tally.total);
      }
    }
    if (task_.context.is_spoiled) tally.total = NAN;
    if (task_.pieces == 1) {
      results.factors[row] = finish_row(p_, task_, task_.row(row), tally, true);
      results.offsets[row] = task_.out + offset_of(p_.plan.out, task_.row(row));
    } else {
      const int64_t partial = first_partial(p_, task_, task_.row(row)) + task_.piece;
      p_.partials.tallies[partial] = tally;
      results.offsets[row] = partial * p_.partials.pitch;
    }
  }

  __device__ __forceinline__ Floats joined_sums(int row, int column) const {
    const auto& results = shared_.results;
    Floats sums = {};
#pragma unroll
    for (int part = 0; part < Shape::kKeyWarps; ++part) {
      const Floats added = Floats::load(&results.sums[part][row][column]);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums.items[i] = Shape::kKeyWarps == 1
                            ? added.items[i]
                            : fmaf(added.items[i], results.shares[part][row], sums.items[i]);
      }
    }
    if (const uint32_t found = shared_.infinities[row][column / 16] >> column % 16 * 2) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (found >> 2 * i & 1) sums.items[i] -= kHidden;
        if (found >> 2 * i & 2) sums.items[i] += kHidden;
      }
    }
    return sums;
  }

  const Params& p_;
  Shared& shared_;
  const Task& task_;
  uint32_t queries_[Shape::kHoldsQueries ? kTerms / 16 : 1][4] = {};
  float sums_[kBands][kColumns / 8][4] = {};
  Tally tallies_[kOwnRows];
};

}  // namespace hotops::simt::attention
