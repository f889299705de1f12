#pragma once

// Finds a block's work from the lengths, which only the device can read.

#include "backends/simt/attention/float8.cuh"
#include "backends/simt/attention/sequences.cuh"

namespace hotops::simt::attention {

// Counted from a task's first.
struct Row {
  int token, head;
};

struct Task {
  __device__ Row row(int number) const {
    const int token = number * inverse_heads >> 16;
    return {token, number - token * heads};
  }

  // The offsets of the first head, and of the first token too in a tensor that has the queries'.
  int64_t query, key, value, mask, slopes, sinks, out, log_sum_exp;
  int64_t first_result;              // among all tokens and heads
  int64_t position;                  // of the first token
  Context context;                   // cut to the slots of this piece that some row sees
  int64_t common_begin, common_end;  // of the slots that no mask or window hides from any row
  int rows;                          // 0 if there is nothing to do
  int tokens, heads;
  int inverse_heads;  // in 16 fractional bits, which is exact for up to 256 rows
  int piece, pieces;
  float scale, value_scale;  // of the scores and the results, with those of a float8 cache
  bool has_sinks;
};

__device__ __forceinline__ int64_t offset_of(const ops::HeadStrides& strides, Row row) {
  return row.token * strides.token + row.head * strides.head;
}

struct Division {
  int64_t quotient, remainder;
};

__device__ __forceinline__ Division divide(int64_t dividend, const Divisor& divisor) {
  const int64_t quotient = divisor.quotient(dividend);
  return {quotient, dividend - quotient * divisor.value};
}

// Some queries of one sequence.
struct Tile {
  int64_t sequence;
  int64_t sequence_start, sequence_tokens;  // along the token axis
  int64_t first_token;                      // within the sequence
};

__device__ __forceinline__ int64_t run_start(const Params& p, int64_t run) {
  if (run == 0) return 0;
  if (run == count_runs(p.plan)) return p.plan.queries;
  return clamped(entry(p.given.query_starts, p.plan.query_starts, run - 1), 0, p.plan.queries);
}

// With `tile_tokens - 1` tokens of slack after each run, every run has room for its tiles, and its
// first tile follows from its start alone.
__device__ __forceinline__ Tile find_ragged_tile(const Params& p, int64_t tile) {
  const int64_t tokens = p.tiling.tile_tokens, slack = tokens - 1;
  int64_t low = 0, high = count_runs(p.plan), low_start = 0, high_start = p.plan.queries;
  // When each sequence has one query, the first two probes end the search.
  for (int64_t guess = tile + 1; high - low > 1; ++guess) {
    const bool guesses = guess <= tile + 2 && guess > low && guess < high;
    const int64_t run = guesses ? guess : (low + high) / 2, start = run_start(p, run);
    if (start + run * slack < (tile + 1) * tokens) {
      low = run;
      low_start = start;
    } else {
      high = run;
      high_start = start;
    }
  }
  const int64_t first_tile = (low_start + low * slack) / tokens;
  return {low - 1, low_start, high_start - low_start, (tile - first_tile) * tokens};
}

// Every run has the same number of tiles, whether it is short or not.
__device__ __forceinline__ Tile find_short_tile(const Params& p, int64_t tile) {
  const auto [run, in_run] = divide(tile, p.tiling.tiles_per_sequence);
  const int64_t start = run_start(p, run);
  return {run - 1, start, run_start(p, run + 1) - start, in_run * p.tiling.tile_tokens};
}

__device__ __forceinline__ void add_outer_axes(const Description& plan, int64_t number,
                                               Task& task) {
#pragma unroll 1
  for (int i = plan.outer_rank - 1; i >= 0; --i) {
    const Description::OuterAxis& axis = plan.outer[i];
    const int64_t index = number % axis.length;
    number /= axis.length;
    task.query += index * axis.query;
    task.key += index * axis.key;
    task.value += index * axis.value;
    task.mask += index * axis.mask;
    task.out += index * axis.out;
  }
}

__device__ __forceinline__ void cut_to_piece(const Params& p, Task& task) {
  Context& context = task.context;
  const int64_t begin = clamped(task.position - p.plan.window_left, context.begin, context.end);
  const int64_t end =
      clamped(task.position + task.tokens + p.plan.window_right, begin, context.end);
  int64_t length = end - begin;
  task.pieces = 1;
  if (p.tiling.pieces > 1 && length > p.tiling.least_piece_keys) {
    const int64_t steps = ceil_div(length, int64_t{p.tiling.pieces} * p.tiling.step_keys);
    length = greater(steps * p.tiling.step_keys, p.tiling.least_piece_keys);
    task.pieces = static_cast<int>(ceil_div(end - begin, length));
  }
  context.begin = begin + task.piece * length;
  context.end = lesser(context.begin + length, end);
  if (task.piece >= task.pieces) task.rows = 0;
}

// Tasks are numbered by tile, then by each of `pieces`, then by bundle.
__device__ __forceinline__ Task find_task(const Params& p, int64_t number, int pieces) {
  const Description& plan = p.plan;
  const Tiling& tiling = p.tiling;
  const auto [piece_of_tile, bundle] = divide(number, tiling.bundles);
  // Under a causal mask the last tokens take longest, so they go first.
  const int64_t tile_number = tiling.tiles - 1 - piece_of_tile / pieces;
  Task task{};
  task.piece = static_cast<int>(piece_of_tile % pieces);

  Tile tile;
  if (plan.lengths == Description::Lengths::kCumulative) {
    const bool takes_short = tiling.takes == Takes::kShort;
    tile = takes_short ? find_short_tile(p, tile_number) : find_ragged_tile(p, tile_number);
    const bool is_short = tile.sequence_tokens <= tiling.short_tokens;
    if (tiling.takes != Takes::kAll && is_short != takes_short) tile.sequence_tokens = 0;
    task.context = cumulative_context(plan, p.given, tile.sequence);
    task.first_result =
        takes_short ? (tile.sequence + 1) * tiling.short_tokens : tile.sequence_start;
  } else {
    const auto [sequence, in_sequence] = divide(tile_number, tiling.tiles_per_sequence);
    tile = {sequence, 0, plan.queries, in_sequence * tiling.tile_tokens};
    task.first_result = tile.sequence * plan.queries;
    if (plan.outer_rank > 0) {
      add_outer_axes(plan, tile.sequence / plan.sequences, task);
      tile.sequence %= plan.sequences;
    }
    task.context = plan.lengths == Description::Lengths::kCached
                       ? cached_context(plan, p.given, tile.sequence)
                       : Context{0, plan.slots, tile.sequence, 0, false};
  }

  const auto [group, bundle_in_group] = divide(bundle, tiling.bundles_per_group);
  const int64_t in_group = bundle_in_group * tiling.bundle_heads;
  const int64_t head = group * tiling.group + in_group;
  task.heads = static_cast<int>(lesser(tiling.bundle_heads, tiling.group - in_group));
  task.inverse_heads = 0xffff / task.heads + 1;
  task.tokens =
      static_cast<int>(clamped(tile.sequence_tokens - tile.first_token, 0, tiling.tile_tokens));
  task.rows = task.tokens * task.heads;
  task.position =
      tile.first_token + (plan.is_top_left ? 0 : task.context.end - tile.sequence_tokens);
  task.first_result = (task.first_result + tile.first_token) * plan.heads + head;

  const int64_t token = tile.sequence_start + tile.first_token;
  const auto start = [&](const ops::HeadStrides& strides) {
    return tile.sequence * strides.sequence + token * strides.token + head * strides.head;
  };
  task.query += start(plan.query);
  task.mask += start(plan.mask);
  task.out += start(plan.out);
  task.slopes = start(plan.slopes);
  task.log_sum_exp = start(plan.log_sum_exp);
  task.sinks = head * plan.sinks.head;
  const int64_t key_head = plan.by_heads_per_key.quotient(head);
  const int64_t value_head = plan.by_heads_per_value.quotient(head);
  task.key += key_head * plan.key.head;
  task.value += value_head * plan.value.head;
  task.value_scale = shortfall_of(plan.key.dtype);
  task.scale = p.given.scale * task.value_scale;
  if (tile.sequence >= 0 && tile.sequence < plan.sequences) {
    task.has_sinks = static_cast<bool>(plan.sinks);
    task.scale *= scale_of(p.given.key_scales, plan.key_scales, tile.sequence, key_head);
    task.value_scale *=
        scale_of(p.given.value_scales, plan.value_scales, tile.sequence, value_head);
  }
  cut_to_piece(p, task);
  task.common_begin = plan.mask ? INT64_MAX : task.position + task.tokens - 1 - plan.window_left;
  task.common_end = lesser(task.position + plan.window_right + 1, task.context.end);
  return task;
}

// Kept in shared memory, a task takes no registers from a kernel's inner loops. The barriers also
// part one task's use of that memory from the next's.
__device__ __forceinline__ void share_task(const Params& p, int64_t number, int pieces,
                                           Task& shared) {
  __syncthreads();
  if (threadIdx.x == 0) shared = find_task(p, number, pieces);
  __syncthreads();
}

}  // namespace hotops::simt::attention
