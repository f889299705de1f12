#pragma once

#include "schemas/get_cutlass_moe_mm_data.h"

namespace hotops::ops {

// What the two tables of sizes hold for every expert, around its count of rows.
struct ProblemSizes {
  static constexpr int kScaleBlock = 128, kMostSwapped = 64;

  explicit ProblemSizes(const GetCutlassMoeMmData::Spec& spec)
      : rows_column(!spec.blockscale_offsets && spec.topk_ids.shape.count() <= kMostSwapped),
        columns{(spec.is_gated ? 2 : 1) * spec.n, spec.k},
        depths{spec.k, spec.n} {}

  int rows_column;  // 0 or 1. The other of these has `columns`, and the last `depths`
  int64_t columns[2], depths[2];
};

}  // namespace hotops::ops
