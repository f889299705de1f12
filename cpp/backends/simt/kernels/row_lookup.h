#pragma once

#include "backends/simt/kernels/embedding.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/units.h"
#include "backends/simt/layout/words.h"
#include "core/operand.h"

namespace hotops::simt {

inline int unit_width(const Axes& axes, const Operand& out, const Operand& row) {
  if (out.dtype == row.dtype) {
    return Words(axes, out.dtype, out.alignment, row.alignment).bytes / size_of(out.dtype);
  }
  constexpr int kWidth = EmbeddingParams::kWidenedPack;
  const bool packs = axes[0].size % kWidth == 0 &&
                     axes.has_packs(0, out.dtype, out.alignment, kWidth) &&
                     axes.has_packs(1, row.dtype, row.alignment, kWidth);
  return packs ? kWidth : 1;
}

// Copies the rows of `table` that `indices` name. `out` may be float32 for a 16-bit table.
class RowLookup {
 public:
  // An index outside the table gives a row whose every 64 bits are `missing`.
  RowLookup(const Operand& out, const Operand& table, const Operand& indices, uint64_t missing)
      : launch_(embedding_kernel(out.dtype != table.dtype), kUnitThreads) {
    params_.rows = table.shape[0];
    params_.row_stride = byte_strides(table, 2)[0];
    params_.missing = missing;
    params_.index_dtype = indices.dtype;
    params_.weight_dtype = table.dtype;

    Operand row = shifted(table, params_.row_stride);
    row.strides[0] = 0;
    Shape index_strides = byte_strides(indices, indices.rank());
    index_strides.push_back(0);
    const Axes axes = Axes::in_memory_order(
        out.shape, {byte_strides(out, out.rank()), byte_strides(row, out.rank()), index_strides});
    const int width = unit_width(axes, out, row);
    params_.word_bytes = width * size_of(table.dtype);
    params_.units = axes.in_groups_of(width).map<3>();
  }

  void run(void* out, const void* table, const void* indices, void* stream) const {
    EmbeddingParams params = params_;
    params.out = static_cast<char*>(out);
    params.weight = static_cast<const char*>(table);
    params.indices = static_cast<const char*>(indices);
    launch_(blocks_for_units(params.units.count), stream, params);
  }

 private:
  Launch<EmbeddingParams> launch_;
  EmbeddingParams params_{};
};

}  // namespace hotops::simt
