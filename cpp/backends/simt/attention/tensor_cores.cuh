#pragma once

// Many rows of 16-bit floats on NVIDIA's tensor cores, after FlashAttention 2.
//
// Each warp has its own rows, in bands of 16, and keeps their scores and sums in registers. Of each
// 16 x 8 fragment, a lane holds columns 2 * (lane % 4) and the next, in rows lane / 4 and 8 below.

#include "backends/simt/attention/results.cuh"
#include "backends/simt/device/reduce.cuh"
#include "tensor_core.cuh"

namespace hotops::simt::attention {

// For heads that are padded to kSize.
template <int kSize>
struct TensorCoreShared {
  static constexpr int kBands = kSize <= 128 ? 2 : 1;
  static constexpr int kRows = kThreads / kWarp * kBands * 16;
  static constexpr int kKeys = kRows / 2;
  static constexpr int kPitch = kSize + 8;  // puts eight consecutive lines in different banks

  struct Operands {
    uint16_t queries[kRows][kPitch], keys[kKeys][kPitch], values[kKeys][kPitch];
  };

  union alignas(16) {
    Operands operands;
    float sums[kRows][kPitch];
  };
  // Two bits for each result, set if it has seen +inf and -inf among the values. NaN sets both.
  uint32_t infinities[kRows][kSize / 16];
  Tally tallies[kRows];
  RowOffsets<kKeys> offsets[2];
  Task task;
};

template <class T, int kSize>
class TensorCoreTiler {
  using Shared = TensorCoreShared<kSize>;
  static constexpr int kBands = Shared::kBands, kRows = Shared::kRows, kKeys = Shared::kKeys;
  static constexpr int kOwnRows = 2 * kBands, kOwnKeys = kKeys / 4;  // of each lane
  // So many threads copy a line, and the block copies so many lines at once.
  static constexpr int kCopiers = kSize / 8, kCopiedLines = kThreads / kCopiers;
  static constexpr uint32_t kInfinity = std::is_same_v<T, Half> ? 0x7c00 : 0x7f80;

  using Scores = float[kBands][kKeys / 8][4];

 public:
  __device__ __forceinline__ TensorCoreTiler(const Params& p, Shared& shared)
      : p_(p), shared_(shared), task_(shared.task) {}

  // The values load while the keys are multiplied, and the next keys while the values are.
  __device__ __forceinline__ void run() {
    start();
    int turn = 0;
    for (int64_t slot = task_.context.begin; slot < task_.context.end; slot += kKeys, turn ^= 1) {
      locate(turn ^ 1, slot + kKeys);
      ptx::cp_async_wait<0>();
      __syncthreads();
      copy(shared_.operands.values, values_of<T>(p_, task_),
           [&](int key) { return shared_.offsets[turn].values[key]; });
      Scores scores = {};
      multiply_keys(scores);
      ptx::cp_async_wait<0>();
      const bool hides = may_hide(p_, task_, slot);
      if (hides) set_infinities_aside(slot);
      __syncthreads();
      if (slot + kKeys < task_.context.end) copy_keys(turn ^ 1);
      if (!scales_late()) {
        adjust(scores, slot);
      } else if (hides) {
        apply_window(scores, slot);
      }
      weigh(scores);
      add_values(scores);
    }
    write();
  }

 private:
  __device__ __forceinline__ static int lane() { return threadIdx.x % kWarp; }
  __device__ __forceinline__ static int first_row() { return threadIdx.x / kWarp * kBands * 16; }
  __device__ __forceinline__ static int row_of(int own_row) {
    return first_row() + own_row * 8 + lane() / 4;
  }
  __device__ __forceinline__ static int copied_line() { return threadIdx.x / kCopiers; }
  __device__ __forceinline__ static int copied_column() { return threadIdx.x % kCopiers * 8; }

  // Plain scores keep their order under a positive scale, which can then wait for the exponential.
  __device__ __forceinline__ bool scales_late() const {
    return !changes_scores(p_) && p_.given.scale > 0 && p_.given.scale < 1e30f;
  }
  __device__ __forceinline__ float late_scale() const { return scales_late() ? p_.given.scale : 1; }

  __device__ __forceinline__ void start() {
    copy(shared_.operands.queries, queries_of<T>(p_, task_),
         [&](int row) { return query_offset<T>(p_, task_, row); });
    locate(0, task_.context.begin);
    for (int at = threadIdx.x; at < kRows * kSize / 16; at += kThreads) {
      shared_.infinities[at / (kSize / 16)][at % (kSize / 16)] = 0;
    }
#pragma unroll
    for (Tally& tally : tallies_) tally = {kHidden, 0};
    __syncthreads();
    copy_keys(0);
  }

  __device__ __forceinline__ void locate(int turn, int64_t first_slot) {
    if (threadIdx.x >= kKeys) return;
    shared_.offsets[turn].template set<T>(
        p_.plan, threadIdx.x, place_of(p_.plan, p_.given, task_.context, first_slot + threadIdx.x),
        shared_.task);
  }

  template <int kLines, class OffsetOf>
  __device__ __forceinline__ static void copy(uint16_t (&to)[kLines][Shared::kPitch],
                                              const Source<T>& from, OffsetOf offset_of_line) {
    const int column = copied_column();
    if (from.is_packed) {
      const auto* const first =
          reinterpret_cast<const char*>(from.data + (column < from.size ? column : 0));
#pragma unroll
      for (int i = 0; i < kLines; i += kCopiedLines) {
        const int64_t offset = offset_of_line(copied_line() + i);
        const bool has = from.has(offset, column);
        ptx::cp_async_16(&to[copied_line() + i][column], first + (has ? offset : 0), has ? 16 : 0);
      }
      ptx::cp_async_commit();
    } else {
#pragma unroll 1
      for (int line = copied_line(); line < kLines; line += kCopiedLines) {
        Words pack[1];
        from.gather(pack, column, [&](int) { return offset_of_line(line); });
        pack[0].store(&to[line][column]);
      }
    }
  }

  __device__ __forceinline__ void copy_keys(int turn) {
    copy(shared_.operands.keys, keys_of<T>(p_, task_),
         [&](int key) { return shared_.offsets[turn].keys[key]; });
  }

  __device__ __forceinline__ void multiply_keys(Scores& scores) const {
    const uint16_t* const queries =
        &shared_.operands.queries[first_row() + lane() % 16][lane() / 16 * 8];
    const uint16_t* const keys =
        &shared_.operands.keys[lane() / 16 * 8 + lane() % 8][lane() / 8 % 2 * 8];
#pragma unroll
    for (int column = 0; column < kSize; column += 16) {
      uint32_t a[kBands][4];
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        ptx::ldmatrix_x4(a[band], queries + band * 16 * Shared::kPitch + column);
      }
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        uint32_t b[4];
        ptx::ldmatrix_x4(b, keys + key * Shared::kPitch + column);
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          ptx::mma<T>(scores[band][key / 8], a[band], {b[0], b[1]});
          ptx::mma<T>(scores[band][key / 8 + 1], a[band], {b[2], b[3]});
        }
      }
    }
  }

  // A tensor core cannot skip a hidden key, and 0 times infinity or NaN is NaN. So each thread
  // clears those among the values that it copied, and notes them for the rows that do see them.
  __device__ __forceinline__ void set_infinities_aside(int64_t first_slot) {
    constexpr uint32_t kExponents = kInfinity * 0x10001, kSigns = 0x80008000;
    const int column = copied_column();
#pragma unroll 1
    for (int key = copied_line(); key < kKeys; key += kCopiedLines) {
      uint16_t* const values = &shared_.operands.values[key][column];
      const Words pack = Words::load(values);
      uint32_t carries = 0;  // out of exponents that are all ones
#pragma unroll
      for (const uint32_t word : pack.items) carries |= (word & kExponents) + (kSigns - kExponents);
      if ((carries & kSigns) == 0) continue;
      uint32_t found = 0;
#pragma unroll 1
      for (int i = 0; i < 8; ++i) {
        if ((values[i] & kInfinity) != kInfinity) continue;
        found |= ((values[i] & 0x7fff) > kInfinity ? 3u : 1u << (values[i] >> 15)) << 2 * i;
        values[i] = 0;
      }
#pragma unroll 1
      for (int row = 0; row < task_.rows; ++row) {
        if (!Sight(p_, task_, row, first_slot).sees<T>(key)) continue;
        atomicOr(&shared_.infinities[row][column / 16], found << column % 16 * 2);
      }
    }
  }

  // A lane's keys, counted from its first so that they are constants.
  struct KeyOf {
    __device__ __forceinline__ int operator()(int index) const { return index / 2 * 8 + index % 2; }
  };
  __device__ __forceinline__ Sight sight_of(int own_row, int64_t first_slot) const {
    return {p_, task_, row_of(own_row), first_slot + lane() % 4 * 2};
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

  // The middle loop puts `rows` in local memory. Unrolled, it would push the registers of plain
  // attention there instead.
  __device__ __forceinline__ void adjust(Scores& scores, int64_t first_slot) const {
    float rows[kOwnRows][kOwnKeys];
#pragma unroll
    for (int i = 0; i < kOwnRows * kOwnKeys; ++i) {
      rows[i / kOwnKeys][i % kOwnKeys] = at(scores, i / kOwnKeys, i % kOwnKeys);
    }
#pragma unroll 1
    for (int row = 0; row < kOwnRows; ++row) {
      float scaled[kOwnKeys];
#pragma unroll
      for (int i = 0; i < kOwnKeys; ++i) scaled[i] = rows[row][i] * p_.given.scale;
      sight_of(row, first_slot).template adjust<T>(scaled, KeyOf{});
#pragma unroll
      for (int i = 0; i < kOwnKeys; ++i) rows[row][i] = scaled[i];
    }
#pragma unroll
    for (int i = 0; i < kOwnRows * kOwnKeys; ++i) {
      at(scores, i / kOwnKeys, i % kOwnKeys) = rows[i / kOwnKeys][i % kOwnKeys];
    }
  }

  // The four lanes of a row agree on its highest score, but add up their totals only in the end.
  __device__ __forceinline__ void weigh(Scores& scores) {
    const float to_exponent = late_scale() * 1.44269504f;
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
            ptx::exp2_flushed((tally.highest - shift_for(highest[row])) * to_exponent);
        tally = {highest[row], tally.total * factor};
#pragma unroll
        for (int i = 0; i < kSize / 4; ++i) at(sums_, row, i) *= factor;
      }
    }
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) {
      const float shift = shift_for(highest[row]);
      float total = 0;
#pragma unroll
      for (int i = 0; i < kOwnKeys; ++i) {
        float& score = at(scores, row, i);
        total += score = ptx::exp2_flushed((score - shift) * to_exponent);
      }
      tallies_[row].total += total;
    }
  }

  // Two fragments of weights, side by side, have the layout of one left operand.
  __device__ __forceinline__ void add_values(const Scores& weights) {
    const uint16_t* const values = &shared_.operands.values[lane() % 16][lane() / 16 * 8];
#pragma unroll
    for (int key = 0; key < kKeys; key += 16) {
      uint32_t a[kBands][4];
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float* const pair = weights[band][key / 8 + i / 2] + i % 2 * 2;
          a[band][i] = ptx::round_pair<T>(pair[0], pair[1]);
        }
      }
#pragma unroll
      for (int column = 0; column < kSize; column += 16) {
        uint32_t b[4];
        ptx::ldmatrix_x4_trans(b, values + key * Shared::kPitch + column);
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
    ptx::cp_async_wait<0>();  // there may have been no step
    __syncthreads();
#pragma unroll
    for (int own = 0; own < kOwnRows; ++own) {
      const int row = row_of(own);
      const float total = reduce(tallies_[own].total, 4, Sum{});
      if (lane() % 4 == 0) shared_.tallies[row] = {tallies_[own].highest * late_scale(), total};
#pragma unroll
      for (int i = 0; i < kSize / 4; i += 2) {
        const Pack<float, 2> pair{{at(sums_, own, i), at(sums_, own, i + 1)}};
        pair.store(&shared_.sums[row][i * 4 + lane() % 4 * 2]);
      }
    }
    __syncthreads();
    constexpr int kWriters = kSize / 4;
    const int column = threadIdx.x % kWriters * 4;
    const Task task = task_;  // there are registers to spare now
#pragma unroll 2
    for (int row = threadIdx.x / kWriters; row < task.rows; row += kThreads / kWriters) {
      State state{Floats::load(&shared_.sums[row][column]), shared_.tallies[row]};
      if (const uint32_t found = shared_.infinities[row][column / 16] >> column % 16 * 2) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if (found >> 2 * i & 1) state.sums.items[i] -= kHidden;
          if (found >> 2 * i & 2) state.sums.items[i] += kHidden;
        }
      }
      write_state<T, T>(p_, task, row, column, state);
    }
  }

  const Params& p_;
  Shared& shared_;
  const Task& task_;
  float sums_[kBands][kSize / 8][4] = {};
  Tally tallies_[kOwnRows];
};

}  // namespace hotops::simt::attention
