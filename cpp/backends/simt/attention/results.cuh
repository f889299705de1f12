#pragma once

// Joins and writes the results of rows.

#include "backends/simt/attention/packs.cuh"
#include "backends/simt/attention/scores.cuh"

namespace hotops::simt::attention {

// The softmax of a row over some keys, and four of its weighted values.
struct State {
  __device__ __forceinline__ static State empty() { return {{}, {kHidden, 0}}; }

  __device__ __forceinline__ void join(const State& other) {
    const float highest = fmaxf(tally.highest, other.tally.highest), shift = shift_for(highest);
    const float own = __expf(tally.highest - shift), theirs = __expf(other.tally.highest - shift);
    tally = {highest, fmaf(tally.total, own, other.tally.total * theirs)};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      sums.items[i] = fmaf(sums.items[i], own, other.sums.items[i] * theirs);
    }
  }

  Floats sums;
  Tally tally;
};

// Column 0 brings the tally along, so it is written even if the head size is 0.
__device__ __forceinline__ bool is_written(const Params& p, int column) {
  return column == 0 || column < p.plan.value_size;
}

__device__ __forceinline__ int64_t first_partial(const Params& p, const Task& task, Row row) {
  return (task.first_result + row.token * p.plan.heads + row.head) * p.tiling.pieces;
}

template <class T>
__device__ __forceinline__ void write_result(const Params& p, const Task& task, Row row, int column,
                                             const State& state) {
  const Description& plan = p.plan;
  const auto [highest, total] = state.tally;
  if (column == 0 && plan.log_sum_exp) {
    static_cast<float*>(p.given.log_sum_exp)[task.log_sum_exp + offset_of(plan.log_sum_exp, row)] =
        highest + logf(total);
  }
  const float inverse = total == 0 ? 0 : 1 / total;
  Pack<T, 4> result;
#pragma unroll
  for (int i = 0; i < 4; ++i) result.items[i] = from_float<T>(state.sums.items[i] * inverse);
  T* const out = static_cast<T*>(p.given.out) + task.out + offset_of(plan.out, row);
  if (p.packed.out) return result.store(out + column);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (column + i < plan.value_size) out[(column + i) * plan.out.element] = result.items[i];
  }
}

// Writes the result if the task saw all the keys, and else leaves its piece to be combined.
// Results are of type T, or else of the widest type that the kernel takes queries in.
template <class T, class Widest = float>
__device__ __forceinline__ void write_state(const Params& p, const Task& task, int row, int column,
                                            State state) {
  if (row >= task.rows || !is_written(p, column)) return;
  if (task.context.is_spoiled) state.tally.total = NAN;
  if (task.pieces == 1) {
    if (!std::is_same_v<T, Widest> && p.plan.out.dtype == DType::kFloat32) {
      return write_result<Widest>(p, task, task.row(row), column, state);
    }
    return write_result<T>(p, task, task.row(row), column, state);
  }
  const int64_t partial = first_partial(p, task, task.row(row)) + task.piece;
  if (column == 0) p.partials.tallies[partial] = state.tally;
  state.sums.store(p.partials.sums + partial * p.partials.pitch + column);
}

}  // namespace hotops::simt::attention
