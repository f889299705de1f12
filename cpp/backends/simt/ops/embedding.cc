#include "schemas/embedding.h"
#include "backends/simt/backend.h"
#include "backends/simt/kernels/embedding.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/units.h"
#include "backends/simt/layout/words.h"

namespace hotops::simt {
namespace {

class Embedding {
 public:
  explicit Embedding(const ops::Embedding::Spec& spec)
      : launch_(embedding_kernel(spec.out.dtype != spec.weight.dtype), kUnitThreads) {
    const Operand &out = spec.out, &weight = spec.weight;
    params_.rows = weight.shape[0];
    params_.row_stride = byte_strides(weight, 2)[0];
    params_.index_dtype = spec.input.dtype;
    params_.weight_dtype = weight.dtype;

    Operand row = shifted(weight, params_.row_stride);
    row.strides[0] = 0;
    Shape index_strides = byte_strides(spec.input, spec.input.rank());
    index_strides.push_back(0);
    const Axes axes = Axes::in_memory_order(
        out.shape, {byte_strides(out, out.rank()), byte_strides(row, out.rank()), index_strides});
    const int width = unit_width(axes, out, row);
    params_.word_bytes = width * size_of(weight.dtype);
    params_.units = axes.in_groups_of(width).map<3>();
  }

  void run(const ops::Embedding::Args& args) const {
    EmbeddingParams params = params_;
    params.out = static_cast<char*>(args.out);
    params.weight = static_cast<const char*>(args.weight);
    params.indices = static_cast<const char*>(args.input);
    launch_(blocks_for_units(params.units.count), args.stream, params);
  }

 private:
  static int unit_width(const Axes& axes, const Operand& out, const Operand& row) {
    if (out.dtype == row.dtype) {
      return Words(axes, out.dtype, out.alignment, row.alignment).bytes / size_of(out.dtype);
    }
    constexpr int kWidth = EmbeddingParams::kWidenedPack;
    const bool packs = axes[0].size % kWidth == 0 &&
                       axes.has_packs(0, out.dtype, out.alignment, kWidth) &&
                       axes.has_packs(1, row.dtype, row.alignment, kWidth);
    return packs ? kWidth : 1;
  }

  Launch<EmbeddingParams> launch_;
  EmbeddingParams params_{};
};

const DeviceRegistration<ops::Embedding, Embedding> registration;

}  // namespace
}  // namespace hotops::simt
