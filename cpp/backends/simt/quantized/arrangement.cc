#include "backends/simt/quantized/arrangement.h"

#include <algorithm>
#include <bit>

#include "backends/simt/runtime.h"

namespace hotops::simt::quantized {
namespace {

constexpr int kCrewsLog2 = 3;
static_assert(kMostWarps == 1 << kCrewsLog2 && kPackedRowsThreads == packed::kLanes << kCrewsLog2);
// For a kernel's static shared memory, and what the device keeps for each block.
constexpr int kReservedBytes = 3 << 10;

// If the rows are spread evenly over the experts.
int64_t expected_blocks(const ProductParams& p, int tile_rows, int weights) {
  const int64_t experts = std::clamp<int64_t>(p.experts, 1, p.rows.count);
  return experts * ceil_div(p.rows.count / experts, tile_rows) * ceil_div(p.n, weights);
}

// Sizes are often powers of two, just short of the number of processors.
bool fills(int64_t blocks, int per_processor) {
  return 8 * blocks >= 7 * per_processor * device_limits().processors;
}

// Crews side by side share their inputs, so a block is as wide as still fills the device.
int widest_log2(const ProductParams& p, int tile_rows, int crew_weights, int per_processor) {
  for (int log2 = kCrewsLog2; log2 > 0; --log2) {
    const int weights = crew_weights << log2;
    if (weights < 2 * p.n && fills(expected_blocks(p, tile_rows, weights), per_processor)) {
      return log2;
    }
  }
  return 0;
}

int pipelined_rows(const ProductParams& p, bool has_offsets) {
  // Then few rows share an expert, and tiles of one need no list.
  if (has_offsets && 2 * p.rows.count <= p.experts) return 1;
  const int64_t each = ceil_div(p.rows.count, greater(p.experts, 1));
  // Some experts get more than their share.
  if (each <= (has_offsets ? kLeastRows * 3 / 4 : kLeastRows)) return kLeastRows;
  const bool is_large =
      each > kMostRows / 2 && fills(expected_blocks(p, kMostRows, 4 * kWarpWeights), 1);
  return is_large ? kMostRows : kMostRows / 2;
}

}  // namespace

int arrange_packed_rows(ProductParams& p, int tile_rows) {
  p.across_log2 = widest_log2(p, tile_rows, kPackedRowsColumns, 4);
  p.deep_log2 = kCrewsLog2 - p.across_log2;
  return kPackedRowsColumns << p.across_log2;
}

PipelinedBlock arrange_pipelined(ProductParams& p, bool has_offsets) {
  const int tile_rows = pipelined_rows(p, has_offsets);
  const int held_rows = static_cast<int>(lesser(tile_rows, p.rows.count));
  const int step = p.is_in_panels ? packed::kRecordLength : kFloatStep, line_bytes = 2 * step;
  const int64_t steps = greater(ceil_div(p.pieces * kPieceValues, step), 1);
  const int turns = static_cast<int>(ceil_div(p.panels.format.record_bytes, kInterleavedBytes)) | 1;
  p.input_bytes = held_rows * line_bytes;
  p.weight_bytes = p.is_in_panels ? kWarpWeights / packed::kPanelRows * turns * kInterleavedBytes
                                  : kWarpWeights * line_bytes;
  // With very few rows, narrow blocks cost little, and two on a processor hide each other's waits.
  p.across_log2 = widest_log2(p, tile_rows, kWarpWeights, held_rows <= 8 ? 2 : 1);
  p.deep_log2 = std::min<int>(kCrewsLog2 - p.across_log2, std::bit_width<uint64_t>(steps) - 1);

  const int slack = kSkippedRows * line_bytes;  // warps read some lines past the last row
  const int most_bytes = device_limits().max_shared_bytes;
  const auto warps = [&] { return 1 << (p.across_log2 + p.deep_log2); };
  const auto stages_in = [&](int bytes) {
    p.stage_bytes = (p.input_bytes << p.deep_log2) + warps() * p.weight_bytes;
    return std::min((bytes - kReservedBytes - slack) / p.stage_bytes, kMostStages);
  };
  while (warps() > 1 && stages_in(most_bytes) < kFewestStages) {
    --(p.deep_log2 > 0 ? p.deep_log2 : p.across_log2);
  }

  const int weights = kWarpWeights << p.across_log2;
  const bool has_registers_for_two = tile_rows <= kLeastRows || warps() <= kMostWarps / 2;
  const bool runs_two = has_registers_for_two && stages_in(most_bytes / 2) >= kFewestStages &&
                        expected_blocks(p, tile_rows, weights) > device_limits().processors;
  p.stages = stages_in(runs_two ? most_bytes / 2 : most_bytes);
  const int finishing_bytes = warps() * kFinishedRows * kFinishedPitch * sizeof(float);
  return {tile_rows, weights, warps() * packed::kLanes,
          std::max(p.stages * p.stage_bytes + slack, finishing_bytes)};
}

}  // namespace hotops::simt::quantized
