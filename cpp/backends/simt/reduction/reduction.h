#pragma once

#include <vector>

#include "backends/device/workspace.h"
#include "backends/simt/kernels/row_teams.h"
#include "backends/simt/launch.h"
#include "backends/simt/reduction/kernel.h"
#include "ops/families.h"

namespace hotops::simt {

// The plan of every reducing member. Long rows are cut into pieces, and the totals of those are the
// rows of the next launch.
class Reduction {
 public:
  explicit Reduction(const ops::ReductionSpec& spec) {
    constexpr int kTilesInPiece = 8;
    if (spec.out.empty()) return;
    const Shape& shape = spec.rows.shape;
    Shape strides = spec.rows.strides;
    Axes terms = Axes::row_major(spec.terms.shape, {spec.terms.strides});
    for (DType dtype = spec.input.dtype;; dtype = DType::kFloat32) {
      const int64_t length = greater(terms.count(), 1);
      ReductionParams p{};
      p.terms = terms.map<1>();
      p.teams = coalescing_teams(Axes::in_memory_order(shape, {strides}), length,
                                 terms[0].strides[0], dtype, kMaxReductionThreads);
      p.piece_length = kTilesInPiece * p.teams.tile_size(dtype);
      const int64_t pieces = ceil_div(length, p.piece_length);
      Shape partial = row_major_strides(shape);
      for (int axis = 0; axis < shape.rank(); ++axis) partial[axis] *= pieces;
      p.pieces = Divisor::of(pieces);
      p.rows = Axes::in_memory_order(shape, {strides, pieces > 1 ? partial : spec.totals.strides})
                   .map<2>();
      p.out_dtype = pieces > 1 ? DType::kFloat32 : spec.out.dtype;
      p.divisor = pieces == 1 && spec.formula.averages ? spec.terms.shape.count() : 1;
      const int formula = stages_.empty() ? spec.formula.index : kNoFormula;
      stages_.push_back(
          {{reduction_kernel(formula, dtype), p.teams.threads()}, p, workspace_bytes_});
      if (pieces == 1) return;
      workspace_bytes_ += round_up(shape.count() * pieces * sizeof(float), kPackBytes);
      strides = partial;
      terms = Axes::row_major({pieces}, {Shape{1}});
    }
  }

  void run(const auto& args) const { run(args.input, args.out, args.stream); }

 private:
  struct Stage {
    Launch<ReductionParams> launch;
    ReductionParams params;
    int64_t offset;  // of its totals in the workspace
  };

  void run(const void* input, void* out, void* stream) const {
    const Workspace workspace(workspace_bytes_, stream);
    for (const Stage& stage : stages_) {
      ReductionParams p = stage.params;
      p.input = input;
      input = p.out = p.pieces.value > 1 ? workspace.data() + stage.offset : out;
      stage.launch(p.teams.blocks_for(p.rows.count) * p.pieces.value, stream, p);
    }
  }

  std::vector<Stage> stages_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace hotops::simt
