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

// Lets the sink join a row that has seen all its keys, and returns the factor of its sums.
__device__ __forceinline__ float finish_row(const Params& p, const Task& task, Row row, Tally tally,
                                            bool writes_log_sum_exp) {
  const Description& plan = p.plan;
  float factor = task.value_scale;
  if (task.has_sinks) {
    const float sink =
        load_float(p.given.sinks, plan.sinks.dtype, task.sinks + row.head * plan.sinks.head);
    const float highest = fmaxf(tally.highest, sink), shift = shift_for(highest);
    const float decay = __expf(tally.highest - shift);
    tally = {highest, fmaf(tally.total, decay, __expf(sink - shift))};
    factor *= decay;
  }
  if (writes_log_sum_exp && plan.log_sum_exp) {
    static_cast<float*>(p.given.log_sum_exp)[task.log_sum_exp + offset_of(plan.log_sum_exp, row)] =
        tally.highest + logf(tally.total);
  }
  return tally.total == 0 ? 0 : factor / tally.total;
}

// Four columns of the row at `offset` in the output, which has `dtype`.
__device__ __forceinline__ void store_results(const Params& p, DType dtype, int64_t offset,
                                              int column, Floats sums, float factor) {
#pragma unroll
  for (float& sum : sums.items) sum *= factor;
  if (!p.packed.out) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (column + i >= p.plan.value_size) break;
      store_float(p.given.out, dtype, offset + (column + i) * p.plan.out.element, sums.items[i]);
    }
  } else if (dtype == DType::kFloat32) {
    sums.store(static_cast<float*>(p.given.out) + offset + column);
  } else {
    Pack<uint32_t, 2> pairs;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float low = sums.items[2 * i], high = sums.items[2 * i + 1];
      pairs.items[i] =
          dtype == DType::kFloat16 ? round_pair<Half>(low, high) : round_pair<BFloat16>(low, high);
    }
    pairs.store(static_cast<uint16_t*>(p.given.out) + offset + column);
  }
}

__device__ __forceinline__ void write_result(const Params& p, const Task& task, Row row, int column,
                                             const State& state) {
  store_results(p, p.plan.out.dtype, task.out + offset_of(p.plan.out, row), column, state.sums,
                finish_row(p, task, row, state.tally, column == 0));
}

// Writes the result if the task saw all the keys, and else leaves its piece to be combined.
__device__ __forceinline__ void write_state(const Params& p, const Task& task, int row, int column,
                                            State state) {
  if (row >= task.rows || !is_written(p, column)) return;
  if (task.context.is_spoiled) state.tally.total = NAN;
  if (task.pieces == 1) return write_result(p, task, task.row(row), column, state);
  const int64_t partial = first_partial(p, task, task.row(row)) + task.piece;
  if (column == 0) p.partials.tallies[partial] = state.tally;
  state.sums.store(p.partials.sums + partial * p.partials.pitch + column);
}

}  // namespace hotops::simt::attention
