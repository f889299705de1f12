#include "backends/simt/attention/pass.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace hotops::simt::attention {
namespace {

constexpr int64_t kMostPieces = 256;
// A batch that fills the device is still cut into this many waves, so that its tail is short.
constexpr int64_t kWaves = 4;
// A piece of so many steps repays finding it and combining it, even on a busy device.
constexpr int kLongPieceSteps = 8;

int64_t count_sequences(const ops::Attention& plan) {
  int64_t sequences = plan.sequences;
  for (int i = 0; i < plan.outer_rank; ++i) sequences *= plan.outer[i].length;
  return sequences;
}

// How many blocks have room at once, where a block may have all of its processor's shared memory.
int blocks_with_room(const Path& path) {
  return path.kernel.entry == nullptr ? 0 : device_limits().max_shared_bytes / path.shared_bytes;
}

// The smallest decoding kernel tiles any number of rows, and fits in the 28 KiB of Moore's mp_21.
Path portable_path(const Description& plan, int64_t rows, bool decodes) {
  const Path best = decodes ? decode_path(plan, rows) : tiles_path(plan);
  return blocks_with_room(best) > 0 ? best : decode_path(plan, 1);
}

int power_of_two_from(int64_t count) { return std::bit_ceil(static_cast<unsigned>(count)); }

}  // namespace

int64_t count_tokens(const ops::Attention& plan) {
  return plan.queries * (is_ragged(plan) ? 1 : count_sequences(plan));
}

int64_t group_of(const ops::Attention& plan) {
  return std::gcd(plan.heads_per_key, plan.heads_per_value);
}

Pass::Pass(const Description& plan, int64_t queries, Takes takes, int64_t short_tokens) {
  tiling_.takes = takes;
  tiling_.short_tokens = short_tokens;
  tiling_.group = group_of(plan);
  const int64_t rows = queries * tiling_.group;
  const bool decodes = queries <= 1 || rows <= kFewRows;
  Path path = tensor_core_path(plan, rows, device_limits().generation);
  path.blocks_per_processor = std::min(path.blocks_per_processor, blocks_with_room(path));
  uses_tensor_cores_ = path.blocks_per_processor > 0;
  if (!uses_tensor_cores_) path = portable_path(plan, rows, decodes);
  attend_ = {path.kernel, path.threads, path.shared_bytes};
  plan_tiles(plan, path, queries);
  plan_pieces(plan, path, decodes);
  if (tiling_.pieces > 1) plan_combining(plan);
}

void Pass::plan_tiles(const Description& plan, const Path& path, int64_t queries) {
  Tiling& tiling = tiling_;
  tiling.step_keys = path.step_keys;
  tiling.bundles_per_group = divisor_of(ceil_div(tiling.group, path.rows));
  tiling.bundle_heads = ceil_div(tiling.group, tiling.bundles_per_group.value);
  tiling.bundles = divisor_of(plan.heads / tiling.group * tiling.bundles_per_group.value);
  const int most_tokens = path.rows / tiling.bundle_heads;
  tiling.tile_tokens = std::clamp<int64_t>(queries, 1, most_tokens);
  if (tiling.takes == Takes::kShort) {
    tiling.tiles_per_sequence = divisor_of(ceil_div(tiling.short_tokens, tiling.tile_tokens));
    tiling.tiles = tiling.tiles_per_sequence.value * count_runs(plan);
  } else if (is_ragged(plan)) {
    // Its long sequences need full tiles, whatever the mean.
    if (tiling.tile_tokens > 1) tiling.tile_tokens = most_tokens;
    tiling.tiles_per_sequence = divisor_of(ceil_div(plan.queries, tiling.tile_tokens));
    const int64_t slack = count_runs(plan) * (tiling.tile_tokens - 1);  // see find_ragged_tile
    tiling.tiles = (plan.queries + slack) / tiling.tile_tokens;
  } else {
    tiling.tiles_per_sequence = divisor_of(ceil_div(plan.queries, tiling.tile_tokens));
    tiling.tiles = tiling.tiles_per_sequence.value * count_sequences(plan);
  }
  if (count_tokens(plan) == 0 || plan.heads == 0) tiling.tiles = 0;  // the call only appends
}

void Pass::plan_pieces(const Description& plan, const Path& path, bool decodes) {
  Tiling& tiling = tiling_;
  const int64_t busy_tiles =
      is_ragged(plan) && tiling.takes != Takes::kShort
          ? greater(tiling.tiles_per_sequence.value, lesser(plan.sequences, plan.queries))
          : tiling.tiles_per_sequence.value * count_sequences(plan);
  const int64_t tasks = greater(busy_tiles * tiling.bundles.value, 1);
  const int64_t wave = device_limits().processors * path.blocks_per_processor;
  const bool is_sparse = tasks * kWaves <= wave;
  const int64_t wanted = decodes && !is_sparse ? ceil_div(kWaves * wave, tasks) : wave / tasks;
  tiling.least_piece_keys = path.step_keys * (decodes && is_sparse ? 1 : kLongPieceSteps);
  const int64_t keys =
      lesser(plan.slots, plan.window_left + plan.window_right + tiling.tile_tokens);
  tiling.pieces = std::clamp<int64_t>(ceil_div(keys, tiling.least_piece_keys), 1,
                                      std::clamp<int64_t>(wanted, 1, kMostPieces));
}

void Pass::plan_combining(const Description& plan) {
  constexpr int kPiecesPerThread = 4;
  static_assert(ops::kMaxHeadSize <= kCombineThreads * kCombinedColumns);
  partials_.pitch = round_up(greater(plan.value_size, 1), kCombinedColumns);
  partials_.lanes = power_of_two_from(partials_.pitch / kCombinedColumns);
  partials_.sharers = lesser(power_of_two_from(ceil_div(tiling_.pieces, kPiecesPerThread)),
                             kCombineThreads / partials_.lanes);
  const int block_rows = kCombineThreads / (partials_.lanes * partials_.sharers);
  combine_ = {combine_kernel(), kCombineThreads};
  combine_blocks_ = tiling_.tiles * tiling_.bundles.value *
                    ceil_div(tiling_.tile_tokens * tiling_.bundle_heads, block_rows);
  const int64_t tokens =
      tiling_.takes == Takes::kShort ? count_runs(plan) * tiling_.short_tokens : count_tokens(plan);
  const int64_t count = tokens * plan.heads * tiling_.pieces;
  sums_bytes_ = count * partials_.pitch * sizeof(float);
  tallies_bytes_ = count * sizeof(Tally);
}

void Pass::run(Params& params, std::byte* workspace, void* stream) const {
  params.tiling = tiling_;
  params.partials = partials_;
  params.partials.sums = reinterpret_cast<float*>(workspace);
  params.partials.tallies = reinterpret_cast<Tally*>(workspace + sums_bytes_);
  params.blocks = tiling_.tiles * tiling_.pieces * tiling_.bundles.value;
  attend_(params.blocks, stream, params);
  params.blocks = combine_blocks_;
  combine_(params.blocks, stream, params);
}

}  // namespace hotops::simt::attention
