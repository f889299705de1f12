#pragma once

// How the warps of a tensor-core kernel divide a task, and the shared memory that this takes.
//
// A step takes kWarpKeys keys for each of kKeyWarps. Each of kRowWarps has kBands of 16 rows, and
// each of kColumnWarps a part of the head. kStages steps are in shared memory or on their way.

#include "backends/simt/attention/shared_tile.cuh"
#include "backends/simt/device/fragments.cuh"

namespace hotops::simt::attention {

// Prefill, as in FlashAttention 2: each warp has its own rows, and all read the same keys.
template <int kKeySize_, int kValueSize_>
struct ManyRows {
  static constexpr int kKeySize = kKeySize_, kValueSize = kValueSize_;
  static constexpr int kRowWarps = 4, kKeyWarps = 1, kColumnWarps = 1;
  static constexpr int kBands = kValueSize <= 128 ? 2 : 1, kWarpKeys = 32 * kBands;
  static constexpr int kStages = 1, kBlocksPerProcessor = 2;
  static constexpr bool kHoldsQueries = false;
};

// Decoding: all warps have the same 16 rows, and each has a softmax over its own keys.
template <int kSize>
struct FewRows {
  static constexpr int kKeySize = kSize, kValueSize = kSize;
  static constexpr int kRowWarps = 1, kKeyWarps = 4, kColumnWarps = 1;
  static constexpr int kBands = 1, kWarpKeys = 16;
  static constexpr int kStages = kSize <= 128 ? 2 : 1;
  static constexpr int kBlocksPerProcessor = kSize <= 64 ? 4 : kSize <= 128 ? 3 : 2;
  static constexpr bool kHoldsQueries = true;
};

// Latent attention, whose sums would not fit one warp's registers. Four warps each take a quarter
// of the head in both products, and add up their parts of the scores in between.
template <int kRows>
struct WideHeads {
  static constexpr int kKeySize = ops::kMaxHeadSize, kValueSize = kKeySize;
  static constexpr int kRowWarps = kRows / 16, kKeyWarps = 1, kColumnWarps = 4;
  static constexpr int kBands = 1, kWarpKeys = 32;
  static constexpr int kStages = 1, kBlocksPerProcessor = 2 / kRowWarps;
  static constexpr bool kHoldsQueries = true;
};

template <class Shape>
struct TensorCoreShared {
  static constexpr int kWarps = Shape::kRowWarps * Shape::kKeyWarps * Shape::kColumnWarps;
  static constexpr int kBlock = kWarps * kCrew;
  static constexpr int kRows = Shape::kRowWarps * Shape::kBands * 16;
  static constexpr int kKeys = Shape::kKeyWarps * Shape::kWarpKeys;
  using QueryTile = SharedTile<kRows, Shape::kKeySize, kBlock>;
  using KeyTile = SharedTile<kKeys, Shape::kKeySize, kBlock>;
  using ValueTile = SharedTile<kKeys, Shape::kValueSize, kBlock>;

  // Queries that go to registers pass through the last tile of values, before it is needed.
  static constexpr int kFirstValue = Shape::kStages * KeyTile::kElements;
  static constexpr int kPastValues = kFirstValue + Shape::kStages * ValueTile::kElements;
  static constexpr int kFirstQuery =
      kPastValues - (Shape::kHoldsQueries ? ValueTile::kElements : 0);
  static_assert(!Shape::kHoldsQueries || QueryTile::kElements <= ValueTile::kElements);

  struct Steps {
    alignas(16) uint16_t tiles[greater(kPastValues, kFirstQuery + QueryTile::kElements)];
    Floats score_parts[Shape::kColumnWarps > 1 ? kBlock * Shape::kWarpKeys / 8 : 1];
  };

  struct Results {
    alignas(16) float sums[Shape::kKeyWarps][kRows][Shape::kValueSize + 8];
    Tally tallies[Shape::kKeyWarps][kRows];
    float shares[Shape::kKeyWarps][kRows];  // of each warp's sums in the row's
    float factors[kRows];
    int64_t offsets[kRows];  // in the output, or among the partial sums
  };

  union {
    Steps steps;
    Results results;
  };
  // Two bits for each result, set if it has seen +inf and -inf among the values. NaN sets both.
  uint32_t infinities[kRows][Shape::kValueSize / 16];
  RowOffsets<kKeys> offsets[2];
  Task task;
};

}  // namespace hotops::simt::attention
