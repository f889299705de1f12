#pragma once

// What the plan and the kernels of attention share.

#include "backends/simt/kernel.h"
#include "backends/simt/layout/divisor.h"
#include "ops/attention.h"

namespace hotops::simt::attention {

struct Description : ops::Attention {
  Divisor by_page_size, by_heads_per_key, by_heads_per_value;
  int query_width, cache_width;  // the bytes of an element
};

// The token axis of a ragged batch is cut into runs: the tokens before the first sequence, each
// sequence, and the tokens after the last.
constexpr int64_t count_runs(const ops::Attention& plan) { return plan.sequences + 2; }

// Which runs of a ragged batch a kernel attends to.
enum class Takes : uint8_t { kAll, kShort, kLong };

struct Arguments : ops::AttentionData {
  float scale;
  float softcap;  // 0 for none
};

// A block takes a tile of one sequence's tokens, a bundle of heads that share their keys and
// values, and a piece of the keys. Its rows are all the heads of a token, then the next token.
struct Tiling {
  int64_t tiles;
  Divisor tiles_per_sequence;  // in a ragged batch, for short runs only
  int64_t group;               // this many consecutive heads read the same keys and values
  Divisor bundles;
  Divisor bundles_per_group;
  int tile_tokens;
  int bundle_heads;
  int pieces;  // the most: a short context leaves some idle
  int least_piece_keys;
  int step_keys;
  Takes takes;
  int64_t short_tokens;  // the most in a short run
};

// The softmax of a row over a piece of its keys, without the weighted values.
struct alignas(8) Tally {
  float highest, total;
};

// Where the pieces leave their results, by token, head and piece.
struct Partials {
  float* sums;
  Tally* tallies;
  int pitch;  // of the sums
  // In the combining kernel, so many threads lie along a row, and so many such lines share a row.
  int lanes, sharers;
};

// Whether each row of a tensor is whole packs of 16 aligned bytes. No result depends on it.
struct Packing {
  bool query, key, value, out;
};

struct Params {
  Description plan;
  Arguments given;
  Tiling tiling;
  Partials partials;
  Packing packed;
  bool values_lie_in_keys;  // each at the start of its key. No result depends on it
  int64_t blocks;
};

// Stores the new tokens, and rotates the queries into `rotated`.
struct AppendParams {
  Description plan;
  Arguments given;
  ops::HeadStrides rotated_strides;
  void* rotated;
  int64_t key_heads;
  int64_t jobs;  // for each sequence: its new tokens, then its queries if they rotate
};

// Up to this many rows in a sequence, reading the keys is most of the work.
constexpr int kFewRows = 16;
constexpr int kThreads = 128;  // of the portable kernels
constexpr int kCombineThreads = 256;
constexpr int kCombinedColumns = 4;  // by each thread
constexpr int kMaxAppendThreads = 512;

// A kernel that attends.
struct Path {
  Kernel<Params> kernel;
  int threads;
  int shared_bytes;
  int rows;
  int step_keys;
  int blocks_per_processor;
};

// A sequence has about so many `rows` for each group of heads.
Path decode_path(const Description& plan, int64_t rows);
Path tiles_path(const Description& plan);
// It has no kernel if the vendor, the device or the queries' dtype rules it out.
Path tensor_core_path(const Description& plan, int64_t rows, int generation);

Kernel<Params> combine_kernel();
// `dtype` is that of the new tokens.
Kernel<AppendParams> append_kernel(DType dtype);

}  // namespace hotops::simt::attention
