// Joins the pieces of a split context, always in the same order.

#include "backends/simt/attention/results.cuh"

namespace hotops::simt::attention {
namespace {

__global__ void __launch_bounds__(kCombineThreads) combine(const Params p) {
  __shared__ Task task;
  __shared__ State states[kCombineThreads];
  const Partials& partials = p.partials;
  const int thread = threadIdx.x, line = thread / partials.lanes;
  const int column = thread % partials.lanes * kCombinedColumns, sharer = line % partials.sharers;
  const int block_rows = kCombineThreads / (partials.lanes * partials.sharers);
  const int blocks_per_task = (p.tiling.tile_tokens * p.tiling.bundle_heads - 1) / block_rows + 1;
  for (int64_t block = blockIdx.x; block < p.blocks; block += gridDim.x) {
    share_task(p, block / blocks_per_task, 1, task);
    if (task.pieces == 1 || task.rows == 0) continue;
    const int row = block % blocks_per_task * block_rows + line / partials.sharers;
    const bool is_busy = row < task.rows && is_written(p, column);
    State state = State::empty();
    if (is_busy) {
      const int64_t first = first_partial(p, task, task.row(row));
#pragma unroll 4
      for (int piece = sharer; piece < task.pieces; piece += partials.sharers) {
        state.join({Floats::load(partials.sums + (first + piece) * partials.pitch + column),
                    partials.tallies[first + piece]});
      }
    }
    states[thread] = state;
    __syncthreads();
    if (!is_busy || sharer > 0) continue;
    for (int other = 1; other < partials.sharers; ++other) {
      state.join(states[thread + other * partials.lanes]);
    }
    write_result(p, task, task.row(row), column, state);
  }
}

}  // namespace

Kernel<Params> combine_kernel() { return kernel_of(combine); }

}  // namespace hotops::simt::attention
