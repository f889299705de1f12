#include "schemas/rotary_embedding.h"
#include "backends/simt/backend.h"
#include "backends/simt/kernels/rotary.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/axes.h"

namespace hotops::simt {
namespace {

using Spec = ops::RotaryEmbedding::Spec;

// The pairs of features that are rotated in the query, or in the key.
class Pairs {
 public:
  Pairs(const Operand& heads, const Spec& spec)
      : spec_(spec),
        heads_(heads),
        count_(spec.cos_sin_cache.shape[1] / 2),
        feature_stride_(byte_strides(heads, 1)[0]) {}

  int64_t first() const { return spec_.rope_dim_offset * feature_stride_; }

  bool lie_in_packs(int width) const {
    if (heads_.empty()) return true;
    const Shape strides = feature_strides(1);
    int64_t steps = first();
    for (int axis = 0; axis < strides.rank() - 1; ++axis) steps |= strides[axis];
    return count_ % width == 0 && feature_stride_ == size_of(heads_.dtype) &&
           alignment_after(heads_.alignment, steps) == kFullyAligned;
  }

  RotaryParams::Heads in_units_of(int width) const {
    if (heads_.empty()) return {};
    Shape shape = ops::token_shape(spec_);
    const int token_rank = shape.rank();
    shape.push_back(heads_.shape.last(heads_.rank() - token_rank).count() / spec_.head_size);
    shape.push_back(count_ / width);
    const Shape angles =
        Shape{0, 0, 0, width * byte_strides(spec_.cos_sin_cache, 1)[0]}.last(shape.rank());
    const Shape pairs = Shape{0, 0, 0, width}.last(shape.rank());
    Shape positions = byte_strides(spec_.positions, token_rank);
    while (positions.rank() < shape.rank()) positions.push_back(0);
    const Shape features = feature_strides(spec_.is_neox ? width : 2 * width);
    return {nullptr, (spec_.is_neox ? count_ : width) * feature_stride_,
            Axes::row_major(shape, {features, angles, positions, pairs}).map<4, 4>()};
  }

 private:
  // Along the tokens, the heads, and steps of that many features.
  Shape feature_strides(int step) const {
    Shape strides = byte_strides(heads_, heads_.rank());
    if (strides.rank() == ops::token_shape(spec_).rank() + 1) {
      strides[-1] *= spec_.head_size;
      strides.push_back(0);
    }
    strides[-1] = step * feature_stride_;
    return strides;
  }

  const Spec& spec_;
  const Operand& heads_;
  int64_t count_, feature_stride_;
};

class RotaryEmbedding {
 public:
  explicit RotaryEmbedding(const Spec& spec) {
    const Operand& cache = spec.cos_sin_cache;
    const Shape strides = byte_strides(cache, 2);
    params_.rows = cache.shape[0];
    params_.row_stride = strides[0];
    params_.sines = cache.shape[1] / 2 * strides[1];
    params_.dtype = spec.query.dtype;
    params_.angle_dtype = cache.dtype;
    params_.position_dtype = spec.positions.dtype;
    params_.is_neox = spec.is_neox;
    params_.inverse = spec.inverse;
    params_.sections = ops::RotarySections::of(spec);
    params_.section_stride = spec.positions.strides[0] * size_of(spec.positions.dtype);

    const Pairs pairs[] = {{spec.query, spec}, {spec.key, spec}};
    const int width = 16 / size_of(params_.dtype);
    const bool packs = pairs[0].lie_in_packs(width) && pairs[1].lie_in_packs(width) &&
                       (cache.dtype == params_.dtype || cache.dtype == DType::kFloat32) &&
                       strides[1] == size_of(cache.dtype) &&
                       alignment_after(cache.alignment, strides[0]) == kFullyAligned;
    launch_ = {packs ? packed_rotary_kernel(params_.dtype, cache.dtype, params_.sections.are_given)
                     : strided_rotary_kernel(),
               RotaryParams::kThreads};
    for (int i : {0, 1}) {
      params_.heads[i] = pairs[i].in_units_of(packs ? width : 1);
      first_features_[i] = pairs[i].first();
      blocks_ += ceil_div(params_.heads[i].units.count, RotaryParams::kThreads);
    }
  }

  void run(const ops::RotaryEmbedding::Args& args) const {
    RotaryParams params = params_;
    params.positions = static_cast<const char*>(args.positions);
    params.angles = static_cast<const char*>(args.cos_sin_cache);
    params.heads[0].features = static_cast<char*>(args.query) + first_features_[0];
    params.heads[1].features = static_cast<char*>(args.key) + first_features_[1];
    launch_(blocks_, args.stream, params);
  }

 private:
  Launch<RotaryParams> launch_;
  RotaryParams params_{};
  int64_t first_features_[2] = {};
  int64_t blocks_ = 0;
};

const DeviceRegistration<ops::RotaryEmbedding, RotaryEmbedding> registration;

}  // namespace
}  // namespace hotops::simt
