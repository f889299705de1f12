#pragma once

#include <optional>

#include "backends/device/workspace.h"
#include "backends/simt/kernels/epilogue.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/axes.h"
#include "backends/simt/layout/units.h"
#include "ops/epilogue.h"

namespace hotops::simt {

// Gives an epilogue to a `Product` unless that `finishes` the call itself: it then writes the sums
// to workspace, and one more launch finishes them.
template <class Op, class Product>
class WithEpilogue {
 public:
  explicit WithEpilogue(const typename Op::Spec& spec) {
    const ops::Epilogue epilogue(spec);
    if (!epilogue.is_needed() || Product::finishes(spec)) {
      product_.emplace(spec);
      return;
    }
    Operand sums = epilogue.sums();
    product_.emplace(ops::without_epilogue(spec, sums));
    sums_bytes_ = sums.extent.end;
    const Operand &out = spec.out, &residual = *epilogue.residual;
    params_.out_dtype = out.dtype;
    params_.residual_dtype = residual.dtype;
    params_.gate = epilogue.gate;
    params_.columns = out.shape[-1];
    params_.units = Axes::row_major(out.shape, {out.strides, sums.strides,
                                                element_strides(residual, out.rank())})
                        .map<3>();
    finish_ = {epilogue_kernel(), kUnitThreads};
  }

  void run(const typename Op::Args& args) const {
    if (sums_bytes_ == 0) return product_->run(args);
    const Workspace sums(sums_bytes_, args.stream);
    typename Op::Args bare = args;
    bare.out = sums.data();
    product_->run(bare);
    EpilogueParams p = params_;
    p.out = args.out;
    p.sums = static_cast<const float*>(bare.out);
    p.residual = ops::residual_of(args);
    finish_(blocks_for_units(p.units.count), args.stream, p);
  }

  std::string_view name() const { return product_->name(); }

 private:
  std::optional<Product> product_;
  int64_t sums_bytes_ = 0;
  EpilogueParams params_{};
  Launch<EpilogueParams> finish_;
};

}  // namespace hotops::simt
