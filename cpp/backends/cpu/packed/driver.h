#pragma once

#include <span>

#include "backends/cpu/packed/plan.h"

namespace hotops::cpu::packed {

// Runs a product with one weight, or one for each expert, through a kernel of `plan.h` and the
// whole epilogue. The constructor plans, and `run` may be called from many threads at once. A row's
// result has the same bits whatever other rows are in the call, and for any number of threads.
class Driver {
 public:
  // `c` and `residual` are read only if the product has them.
  void run(const void* a, const void* b, const void* c, const void* residual, void* out) const;
  // Any number of matrices with the product's strides, each with its own number of rows and its own
  // weight. Their `columns`, `alpha` and `beta` are not read, and there is no residual.
  void run(std::span<const product::Block> matrices) const;

  bool is_long() const;
  const char* name() const { return plan_.descriptor->name; }

 protected:
  // Takes the first of `kernels` that reads `packing`, or with none, a weight as `product.b` is.
  Driver(const ops::Product& product, const WeightForm& form, KernelList kernels,
         const Packing* packing);

 private:
  // In bytes. Every matrix of the batch has the same weight.
  struct Axis {
    int64_t length, a_stride, c_stride, residual_stride, out_stride;
  };

  void take_batch(const ops::Product& product);

  Plan plan_{};
  int batch_rank_ = 0;
  int64_t batch_size_ = 1;
  Axis batch_[kMaxRank];
};

}  // namespace hotops::cpu::packed
