// Few rows over many keys, where reading the cache is the work.
//
// Keys and values go straight to registers. The block is cut into teams, whose threads lie along
// the head and each hold kWidth elements of every key of the team. A team has a softmax of its own,
// and its threads add up their dot products through shared memory, which needs nothing of a warp.

#include "backends/simt/attention/results.cuh"

namespace hotops::simt::attention {
namespace {

constexpr int kTeamKeys = 8;  // in each step
constexpr int kLeastLanes = 8;
constexpr int kMostTeams = kThreads / kLeastLanes;
constexpr int kMostStepKeys = kMostTeams * kTeamKeys;
constexpr int kPitch = kThreads + 4;  // puts eight consecutive lines in different banks

// Either float8, which is widened to float16 where it is used.
using Float8 = uint8_t;

// `bytes` are what a thread holds of a key.
constexpr int blocks_per_processor(int rows, int bytes) { return rows <= 4 && bytes <= 16 ? 3 : 2; }

template <int kRows>
struct Shared {
  // Each thread's part of each dot product, and in the end its weighted values.
  alignas(16) float parts[kRows * kTeamKeys * kPitch];
  alignas(16) float weights[kMostStepKeys * kRows];
  alignas(16) float factors[kMostTeams * kRows];
  Tally tallies[kMostTeams * kRows];
  RowOffsets<kMostStepKeys> offsets[2];
  Task task;
};

template <class T, int kRows, int kWidth>
class Decoder {
  static constexpr int kPackWidth = sizeof(T) == 4 ? 4 : 8, kPacks = kWidth / kPackWidth;
  using Loaded = Pack<uint32_t, kPackWidth * sizeof(T) / 4>;
  using Lines = Loaded[kPacks][kTeamKeys];

 public:
  __device__ __forceinline__ Decoder(const Params& p, Shared<kRows>& shared)
      : p_(p),
        shared_(shared),
        task_(shared.task),
        thread_(threadIdx.x),
        teams_(p.tiling.step_keys / kTeamKeys),
        lanes_(kThreads / teams_),
        team_(thread_ / lanes_),
        column_(thread_ % lanes_ * kWidth) {}

  // The next step's keys load while this one's values are used, and the other way round.
  __device__ __forceinline__ void run() {
    const int step = p_.tiling.step_keys;
    const int64_t begin = task_.context.begin;
    if (thread_ < teams_ * kRows) shared_.tallies[thread_] = {kHidden, 0};
    const Place first = look_up(begin), second = look_up(begin + step);
    publish(0, first);
    publish(1, second);
    __syncthreads();
    load_keys(0);
    load_values(0);
    load_queries();
    int turn = 0;
    for (int64_t slot = begin; slot < task_.context.end; slot += step, turn ^= 1) {
      multiply_keys();
      const Place later = look_up(slot + 2 * step);
      load_keys(turn ^ 1);
      __syncthreads();
      add_up_scores(slot);
      publish(turn, later);
      __syncthreads();
      if (thread_ < teams_ * kRows) {
        shared_.factors[thread_] =
            weigh<kTeamKeys>(shared_.weights + thread_, teams_ * kRows, shared_.tallies[thread_]);
      }
      __syncthreads();
      add_values();
      load_values(turn ^ 1);
    }
    join_teams();
  }

 private:
  __device__ __forceinline__ Place look_up(int64_t first_slot) const {
    if (thread_ >= p_.tiling.step_keys) return nowhere();
    return place_of(p_.plan, p_.given, task_.context, first_slot + thread_);
  }

  __device__ __forceinline__ void publish(int turn, Place place) {
    shared_.offsets[turn].set(p_.plan, thread_, place, shared_.task);
  }

  // Neighbouring teams read neighbouring keys.
  __device__ __forceinline__ int key_of(int team, int index) const { return index * teams_ + team; }

  __device__ __forceinline__ void load_queries() {
    const auto offset_of_row = [&](int row) { return query_offset(p_, task_, row); };
    Words packs[kRows];
    if (sizeof(T) == 4 || p_.plan.query_width == 4) {
#pragma unroll
      for (int first = 0; first < kWidth; first += 4) {
        queries_of(p_, task_, 4).load(packs, 4 * (column_ + first), offset_of_row);
#pragma unroll
        for (int i = 0; i < kRows * 4; ++i) {
          queries_[i / 4][first + i % 4] = element_of<float>(packs[i / 4], i % 4);
        }
      }
    } else {
      const bool is_bfloat16 = p_.plan.query.dtype == DType::kBFloat16;
      queries_of(p_, task_, 2).load(packs, 2 * column_, offset_of_row);
#pragma unroll
      for (int i = 0; i < kRows * kWidth; ++i) {
        queries_[i / kWidth][i % kWidth] = element_of(packs[i / kWidth], i % kWidth, is_bfloat16);
      }
    }
  }

  __device__ __forceinline__ void load(Lines& lines, const Source& from, const int64_t* offsets) {
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      from.load(lines[pack], (column_ + pack * kPackWidth) * sizeof(T),
                [&](int i) { return offsets[key_of(team_, i)]; });
    }
  }

  __device__ __forceinline__ void load_keys(int turn) {
    load(keys_, keys_of(p_, task_, sizeof(T)), shared_.offsets[turn].keys);
  }

  __device__ __forceinline__ void load_values(int turn) {
    load(values_, values_of(p_, task_, sizeof(T)), shared_.offsets[turn].values);
  }

  __device__ __forceinline__ void unpack(float (&to)[kWidth], const Lines& lines, int key) const {
    if constexpr (std::is_same_v<T, Float8>) {
      const Words pairs = widen(lines[0][key], p_.plan.key.dtype);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) to[i] = element_of<Half>(pairs, i);
    } else {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        to[i] = element_of<T>(lines[i / kPackWidth][key], i % kPackWidth);
      }
    }
  }

  __device__ __forceinline__ void multiply_keys() {
#pragma unroll
    for (int key = 0; key < kTeamKeys; ++key) {
      float elements[kWidth];
      unpack(elements, keys_, key);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        float part = 0;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) part = fmaf(queries_[row][i], elements[i], part);
        shared_.parts[(row * kTeamKeys + key) * kPitch + thread_] = part;
      }
    }
  }

  __device__ __forceinline__ void add_up_scores(int64_t first_slot) {
    constexpr int kLines = kRows * kTeamKeys;
    const int line = thread_ % kLines, row = line / kTeamKeys;
    const bool is_plain = !changes_scores(p_) && !may_hide(task_, first_slot, p_.tiling.step_keys);
#pragma unroll 1
    for (int team = thread_ / kLines; team < teams_; team += kThreads / kLines) {
      const float* const parts = shared_.parts + line * kPitch + team * lanes_;
      float score[1] = {};
#pragma unroll 2
      for (int lane = 0; lane < lanes_; lane += 4) {
        const Floats four = Floats::load(parts + lane);
        score[0] += (four.items[0] + four.items[1]) + (four.items[2] + four.items[3]);
      }
      score[0] *= task_.scale;
      const int key = key_of(team, line % kTeamKeys);
      if (!is_plain) Sight(p_, task_, row, first_slot).adjust(score, [=](int) { return key; });
      shared_.weights[key * kRows + row] = score[0];
    }
  }

  __device__ __forceinline__ void add_values() {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const float factor = shared_.factors[team_ * kRows + row];
#pragma unroll
      for (float& sum : sums_[row]) sum *= factor;
    }
#pragma unroll
    for (int key = 0; key < kTeamKeys; ++key) {
      float value[kWidth];
      unpack(value, values_, key);
#pragma unroll
      for (int first = 0; first < kRows; first += 4) {
        const Floats weights = Floats::load(shared_.weights + key_of(team_, key) * kRows + first);
#pragma unroll
        for (int row = 0; row < 4; ++row)
          add_if_seen(sums_[first + row], weights.items[row], value);
      }
    }
  }

  __device__ __forceinline__ void join_teams() {
    constexpr int kRowPitch = kThreads * kWidth;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int i = 0; i < kWidth; i += 4) {
        const float* const sums = sums_[row] + i;
        Floats{{sums[0], sums[1], sums[2], sums[3]}}.store(shared_.parts + row * kRowPitch +
                                                           thread_ * kWidth + i);
      }
    }
    __syncthreads();
    const int columns = lanes_ * kWidth;
    for (int at = thread_ * 4; at < task_.rows * columns; at += kThreads * 4) {
      const int row = at / columns, column = at % columns;
      State state = State::empty();
      for (int team = 0; team < teams_; ++team) {
        state.join({Floats::load(shared_.parts + row * kRowPitch + team * columns + column),
                    shared_.tallies[team * kRows + row]});
      }
      write_state(p_, task_, row, column, state);
    }
  }

  const Params& p_;
  Shared<kRows>& shared_;
  const Task& task_;
  const int thread_, teams_, lanes_, team_, column_;
  float queries_[kRows][kWidth];
  float sums_[kRows][kWidth] = {};
  Lines keys_, values_;
};

template <class T, int kRows, int kWidth>
__global__ void __launch_bounds__(kThreads, blocks_per_processor(kRows, kWidth * sizeof(T)))
    decode(const Params p) {
  auto& shared = *reinterpret_cast<Shared<kRows>*>(dynamic_shared());
  for (int64_t block = blockIdx.x; block < p.blocks; block += gridDim.x) {
    share_task(p, block, p.tiling.pieces, shared.task);
    if (shared.task.rows > 0) Decoder<T, kRows, kWidth>(p, shared).run();
  }
}

template <class T, int kRows, int kWidth>
Path path_for(int64_t size) {
  static_assert(sizeof(Shared<kRows>) <= 48 << 10);
  int lanes = kLeastLanes;
  while (lanes * kWidth < size) lanes *= 2;
  return {kernel_of(decode<T, kRows, kWidth>),
          kThreads,
          sizeof(Shared<kRows>),
          kRows,
          kThreads / lanes * kTeamKeys,
          blocks_per_processor(kRows, kWidth * sizeof(T))};
}

template <class T, int kWidth>
Path path_for(int64_t size, int64_t rows) {
  return rows <= 4 ? path_for<T, 4, kWidth>(size) : path_for<T, 8, kWidth>(size);
}

}  // namespace

Path decode_path(const Description& plan, int64_t rows) {
  static_assert(ops::kMaxHeadSize <= kThreads * 8);
  const int64_t size = greater(plan.key_size, plan.value_size);
  const DType dtype = plan.key.dtype;
  if (is_float8(dtype)) return path_for<Float8, 8>(size, rows);
  if (dtype == DType::kFloat16) return path_for<Half, 8>(size, rows);
  if (dtype == DType::kBFloat16) return path_for<BFloat16, 8>(size, rows);
  return size <= kThreads * 4 ? path_for<float, 4>(size, rows) : path_for<float, 4, 8>(size);
}

}  // namespace hotops::simt::attention
