// Few rows over many keys, where reading the cache is the work.
//
// Keys and values go straight to registers. The block is cut into teams, whose threads lie along
// the head and each hold one pack of every key of the team. A team has a softmax of its own, and
// its threads add up their dot products through shared memory, which needs nothing of a warp.

#include "backends/simt/attention/results.cuh"

namespace hotops::simt::attention {
namespace {

constexpr int kTeamKeys = 8;  // in each step
constexpr int kLeastLanes = 8;
constexpr int kMostTeams = kThreads / kLeastLanes;
constexpr int kMostStepKeys = kMostTeams * kTeamKeys;
constexpr int kPitch = kThreads + 4;  // puts eight consecutive lines in different banks

constexpr int blocks_per_processor(int rows) { return rows <= 4 ? 3 : 2; }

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

template <class T, int kRows>
class Decoder {
  static constexpr int kWidth = kPackSize<T>;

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
    if (p_.plan.query.dtype == DType::kFloat32) {
      load_queries<float>();
    } else {
      load_queries<T>();
    }
    publish(0, first);
    publish(1, second);
    __syncthreads();
    load_keys(0);
    load_values(0);
    int turn = 0;
    for (int64_t slot = begin; slot < task_.context.end; slot += step, turn ^= 1) {
      const Place later = look_up(slot + 2 * step);
      multiply_keys();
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
    shared_.offsets[turn].template set<T>(p_.plan, thread_, place, shared_.task);
  }

  // Neighbouring teams read neighbouring keys.
  __device__ __forceinline__ int key_of(int team, int index) const { return index * teams_ + team; }

  template <class Q>
  __device__ __forceinline__ void load_queries() {
#pragma unroll
    for (int first = 0; first < kWidth; first += kPackSize<Q>) {
      Words packs[kRows];
      queries_of<Q>(p_, task_).load(packs, column_ + first,
                                    [&](int row) { return query_offset<Q>(p_, task_, row); });
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
#pragma unroll
        for (int i = 0; i < kPackSize<Q>; ++i) {
          queries_[row][first + i] = element_of<Q>(packs[row], i);
        }
      }
    }
  }

  __device__ __forceinline__ void load_keys(int turn) {
    const int64_t* const offsets = shared_.offsets[turn].keys;
    keys_of<T>(p_, task_).load(keys_, column_, [&](int i) { return offsets[key_of(team_, i)]; });
  }

  __device__ __forceinline__ void load_values(int turn) {
    const int64_t* const offsets = shared_.offsets[turn].values;
    values_of<T>(p_, task_).load(values_, column_,
                                 [&](int i) { return offsets[key_of(team_, i)]; });
  }

  __device__ __forceinline__ void multiply_keys() {
#pragma unroll
    for (int key = 0; key < kTeamKeys; ++key) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        float part = 0;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          part = fmaf(queries_[row][i], element_of<T>(keys_[key], i), part);
        }
        shared_.parts[(row * kTeamKeys + key) * kPitch + thread_] = part;
      }
    }
  }

  __device__ __forceinline__ void add_up_scores(int64_t first_slot) {
    constexpr int kLines = kRows * kTeamKeys;
    const int line = thread_ % kLines, row = line / kTeamKeys;
    const bool is_plain = !changes_scores(p_) && !may_hide(p_, task_, first_slot);
#pragma unroll 1
    for (int team = thread_ / kLines; team < teams_; team += kThreads / kLines) {
      const float* const parts = shared_.parts + line * kPitch + team * lanes_;
      float score[1] = {};
#pragma unroll 2
      for (int lane = 0; lane < lanes_; lane += 4) {
        const Floats four = Floats::load(parts + lane);
        score[0] += (four.items[0] + four.items[1]) + (four.items[2] + four.items[3]);
      }
      score[0] *= p_.given.scale;
      const int key = key_of(team, line % kTeamKeys);
      if (!is_plain) Sight(p_, task_, row, first_slot).adjust<T>(score, [=](int) { return key; });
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
#pragma unroll
      for (int i = 0; i < kWidth; ++i) value[i] = element_of<T>(values_[key], i);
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
      write_state<T>(p_, task_, row, column, state);
    }
  }

  const Params& p_;
  Shared<kRows>& shared_;
  const Task& task_;
  const int thread_, teams_, lanes_, team_, column_;
  float queries_[kRows][kWidth];
  float sums_[kRows][kWidth] = {};
  Words keys_[kTeamKeys], values_[kTeamKeys];
};

template <class T, int kRows>
__global__ void __launch_bounds__(kThreads, blocks_per_processor(kRows)) decode(const Params p) {
  auto& shared = *reinterpret_cast<Shared<kRows>*>(dynamic_shared());
  for (int64_t block = blockIdx.x; block < p.blocks; block += gridDim.x) {
    share_task(p, block, p.tiling.pieces, shared.task);
    if (shared.task.rows > 0) Decoder<T, kRows>(p, shared).run();
  }
}

template <class T, int kRows>
Path path_for(int size) {
  static_assert(sizeof(Shared<kRows>) <= 48 << 10);
  int lanes = kLeastLanes;
  while (lanes * kPackSize<T> < size) lanes *= 2;
  return {kernel_of(decode<T, kRows>), sizeof(Shared<kRows>), kRows, kThreads / lanes * kTeamKeys,
          blocks_per_processor(kRows)};
}

}  // namespace

Path decode_path(DType dtype, int size, int64_t rows) {
  return visit_device_float(dtype, [=](auto type) {
    using T = decltype(type);
    return rows <= 4 ? path_for<T, 4>(size) : path_for<T, kMostDecodeRows>(size);
  });
}

}  // namespace hotops::simt::attention
