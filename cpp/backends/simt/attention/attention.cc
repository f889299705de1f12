#include "backends/simt/attention/attention.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "backends/device/workspace.h"

namespace hotops::simt {
namespace {

using attention::Description;
using attention::Path;

// Up to this many rows in a sequence, reading the keys is most of the work.
constexpr int64_t kFewRows = 16;
constexpr int64_t kMostPieces = 256;
// A batch that fills the device is still cut into this many waves, so that its tail is short.
constexpr int64_t kWaves = 4;
// A piece of so many steps repays finding it and combining it, even on a busy device.
constexpr int kLongPieceSteps = 8;

bool is_ragged(const ops::Attention& plan) {
  return plan.lengths == Description::Lengths::kCumulative;
}

int64_t count_sequences(const ops::Attention& plan) {
  int64_t sequences = plan.sequences;
  for (int i = 0; i < plan.outer_rank; ++i) sequences *= plan.outer[i].length;
  return sequences;
}

// Of a ragged batch, the mean.
int64_t queries_per_sequence(const Description& plan) {
  return is_ragged(plan) ? ceil_div(plan.queries, greater(plan.sequences, 1)) : plan.queries;
}

// Idle rows cost tensor cores little, so they take any batch that could hold a long sequence, and
// any group that the decoding kernel would split, reading the keys again for each part.
bool suits_tensor_cores(const Description& plan, int64_t group) {
  const int64_t longest = is_ragged(plan) ? plan.queries - plan.sequences + 1 : plan.queries;
  return longest * group > kFewRows || group > attention::kMostDecodeRows;
}

bool fits(const Path& path) { return path.shared_bytes <= device_limits().max_shared_bytes; }

// The smallest decoding kernel tiles any number of rows, and fits in the 28 KiB of Moore's mp_21.
Path portable_path(DType dtype, int size, int64_t rows, bool decodes) {
  const Path best =
      decodes ? attention::decode_path(dtype, size, rows) : attention::tiles_path(dtype, size);
  return fits(best) ? best : attention::decode_path(dtype, size, 1);
}

// No entry of a table reaches this, read as unsigned, unless it is out of range.
int64_t count_pages(const ops::Attention& plan) {
  if (!plan.page_table) return INT64_MAX;
  return lesser(plan.pages, plan.page_table.dtype == DType::kInt32 ? int64_t{1} << 31 : INT64_MAX);
}

bool has_packed_rows(const Description& plan, const ops::HeadStrides& strides, int64_t size,
                     int64_t Description::OuterAxis::* outer_stride) {
  int64_t steps = size | strides.sequence | strides.token | strides.head;
  for (int i = 0; i < plan.outer_rank; ++i) steps |= plan.outer[i].*outer_stride;
  return size > 0 && strides.element == 1 && steps % (kPackBytes / size_of(strides.dtype)) == 0;
}

bool is_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kPackBytes == 0;
}

// Nothing is divided by a count of 0, as there is then no work.
Divisor divisor_of(int64_t count) { return Divisor::of(greater(count, 1)); }

int power_of_two_from(int64_t count) { return std::bit_ceil(static_cast<unsigned>(count)); }

void expect_supported(const ops::Attention& plan) {
  if (!plan.sinks && !is_float8(plan.key.dtype) && greater(plan.key_size, plan.value_size) <= 256 &&
      (!plan.new_key || plan.key_size == plan.value_size)) {
    return;
  }
  fail(ErrorKind::kNotImplemented, "it has sinks, a float8 cache, heads beyond 256 or new values ",
       "of another size than the keys, expected none of those on a GPU");
}

}  // namespace

Attention::Attention(const ops::Attention& description)
    : tokens_(description.queries * (is_ragged(description) ? 1 : count_sequences(description))) {
  expect_supported(description);
  Description& plan = params_.plan;
  plan = {description, divisor_of(description.page_size), divisor_of(description.heads_per_key),
          divisor_of(description.heads_per_value)};
  plan.pages = count_pages(description);
  params_.tiling.group = std::gcd(plan.heads_per_key, plan.heads_per_value);

  const DType dtype = plan.query.dtype;
  const int size = greater(plan.key_size, plan.value_size);
  const int64_t queries = queries_per_sequence(plan), rows = queries * params_.tiling.group;
  const bool decodes = queries <= 1 || rows <= kFewRows;
  const Path tensor_cores = attention::tensor_core_path(dtype, size, device_limits().generation);
  const bool uses_tensor_cores = suits_tensor_cores(plan, params_.tiling.group) &&
                                 tensor_cores.kernel.entry != nullptr && fits(tensor_cores);
  const Path path =
      uses_tensor_cores ? tensor_cores : portable_path(plan.key.dtype, size, rows, decodes);
  attend_ = {path.kernel, attention::kThreads, path.shared_bytes};
  plan_tiles(path);
  plan_pieces(path, decodes);
  if (params_.tiling.pieces > 1) plan_combining();
  if (plan.new_key) plan_appending(uses_tensor_cores ? dtype : DType::kFloat32);
  params_.packed = {
      .query = has_packed_rows(plan, plan.query, plan.key_size, &Description::OuterAxis::query),
      .key = has_packed_rows(plan, plan.key, plan.key_size, &Description::OuterAxis::key),
      .value = has_packed_rows(plan, plan.value, plan.value_size, &Description::OuterAxis::value),
      .out = has_packed_rows(plan, plan.out, plan.value_size, &Description::OuterAxis::out),
  };
}

void Attention::plan_tiles(const Path& path) {
  const Description& plan = params_.plan;
  attention::Tiling& tiling = params_.tiling;
  tiling.step_keys = path.step_keys;
  tiling.bundles_per_group = divisor_of(ceil_div(tiling.group, path.rows));
  tiling.bundle_heads = ceil_div(tiling.group, tiling.bundles_per_group.value);
  tiling.bundles = divisor_of(plan.heads / tiling.group * tiling.bundles_per_group.value);
  const int64_t tokens =
      std::clamp<int64_t>(queries_per_sequence(plan), 1, path.rows / tiling.bundle_heads);
  // A ragged batch's long sequences need full tiles, whatever the mean.
  tiling.tile_tokens = is_ragged(plan) && tokens > 1 ? path.rows / tiling.bundle_heads : tokens;
  tiling.tiles_per_sequence = divisor_of(ceil_div(plan.queries, tiling.tile_tokens));
  const int64_t slack = (plan.sequences + 2) * (tiling.tile_tokens - 1);  // see find_ragged_tile
  tiling.tiles = is_ragged(plan) ? (plan.queries + slack) / tiling.tile_tokens
                                 : tiling.tiles_per_sequence.value * count_sequences(plan);
  if (tokens_ == 0 || plan.heads == 0) tiling.tiles = 0;  // the call only appends
}

void Attention::plan_pieces(const Path& path, bool decodes) {
  const Description& plan = params_.plan;
  attention::Tiling& tiling = params_.tiling;
  const int64_t busy_tiles = is_ragged(plan) ? greater(tiling.tiles_per_sequence.value,
                                                       lesser(plan.sequences, plan.queries))
                                             : tiling.tiles;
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

void Attention::plan_combining() {
  using attention::kCombinedColumns, attention::kCombineThreads;
  constexpr int kPiecesPerThread = 4;
  const Description& plan = params_.plan;
  const attention::Tiling& tiling = params_.tiling;
  attention::Partials& partials = params_.partials;
  partials.pitch = round_up(greater(plan.value_size, 1), kCombinedColumns);
  partials.lanes = power_of_two_from(partials.pitch / kCombinedColumns);
  partials.sharers = lesser(power_of_two_from(ceil_div(tiling.pieces, kPiecesPerThread)),
                            kCombineThreads / partials.lanes);
  const int block_rows = kCombineThreads / (partials.lanes * partials.sharers);
  combine_ = {attention::combine_kernel(plan.out.dtype), kCombineThreads};
  combine_blocks_ = tiling.tiles * tiling.bundles.value *
                    ceil_div(tiling.tile_tokens * tiling.bundle_heads, block_rows);
  const int64_t count = tokens_ * plan.heads * tiling.pieces;
  sums_bytes_ = count * partials.pitch * sizeof(float);
  tallies_bytes_ = count * sizeof(attention::Tally);
}

void Attention::plan_appending(DType rotated_dtype) {
  Description& plan = params_.plan;
  const bool rotates = plan.rotary_pairs > 0;
  const int64_t token_size = plan.heads * plan.key_size;
  append_params_.plan = plan;
  append_params_.key_heads = plan.heads / plan.heads_per_key;
  append_params_.jobs = plan.appended + (rotates ? plan.queries : 0);
  const int64_t most_threads = lesser(attention::kMaxAppendThreads, device_limits().max_threads);
  const int64_t elements = rotates ? token_size : append_params_.key_heads * plan.key_size;
  append_ = {attention::append_kernel(plan.new_key.dtype),
             power_of_two_from(std::clamp<int64_t>(elements, attention::kThreads, most_threads))};
  if (!rotates) return;
  plan.query = append_params_.rotated_strides = {rotated_dtype, plan.queries * token_size,
                                                 token_size, plan.key_size, 1};
  rotated_bytes_ = round_up(tokens_ * token_size * size_of(rotated_dtype), kPackBytes);
}

void Attention::run(const ops::AttentionArguments& arguments, void* stream) const {
  const Workspace workspace(rotated_bytes_ + sums_bytes_ + tallies_bytes_, stream);
  attention::Params params = params_;
  params.given = {arguments, static_cast<float>(arguments.scale),
                  static_cast<float>(arguments.softcap)};
  if (append_params_.jobs > 0) {
    attention::AppendParams append_params = append_params_;
    append_params.given = params.given;
    append_params.rotated = workspace.data();
    append_(params.plan.sequences * append_params.jobs, stream, append_params);
    if (rotated_bytes_ > 0) params.given.query = workspace.data();
  }
  params.packed.query &= is_aligned(params.given.query);
  params.packed.key &= is_aligned(arguments.key);
  params.packed.value &= is_aligned(arguments.value);
  params.packed.out &= is_aligned(arguments.out);
  std::byte* const sums = workspace.data() + rotated_bytes_;
  params.partials.sums = reinterpret_cast<float*>(sums);
  params.partials.tallies = reinterpret_cast<attention::Tally*>(sums + sums_bytes_);
  params.blocks = params.tiling.tiles * params.tiling.pieces * params.tiling.bundles.value;
  attend_(params.blocks, stream, params);
  params.blocks = combine_blocks_;
  combine_(params.blocks, stream, params);
}

}  // namespace hotops::simt
