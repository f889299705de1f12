#pragma once

#include "backends/cpu/product/plan.h"
#include "ops/product.h"

namespace hotops::cpu {

// In both classes the constructor plans and `run` may be called from many threads at once. As in
// BLAS, `c` is not read when beta is 0, nor `a` and `b` when alpha is 0. `is_long` tells whether a
// run takes more than about 20 microseconds.

class TunedProduct {
 public:
  explicit TunedProduct(const ops::Product& product);

  void run(const void* a, const void* b, const void* c, void* out, double alpha,
           double beta) const {
    if (alpha == 0) [[unlikely]] {
      product::run_without_product(plan_, a, b, c, out, alpha, beta);
    } else {
      plan_.entry(plan_, a, b, c, out, alpha, beta);
    }
  }

  bool is_long() const { return plan_.nanoseconds > product::kLongNanoseconds; }
  const char* name() const { return plan_.descriptor ? plan_.descriptor->name : ""; }
  // The most workspace that a run asks for on each thread.
  int64_t scratch_bytes() const { return round_up(plan_.scratch_bytes, product::kPageBytes); }

 private:
  product::ProductPlan plan_;
};

// Plain loops on one thread, summing in float64.
class ReferenceProduct {
 public:
  explicit ReferenceProduct(const ops::Product& product) : product_(product) {}

  void run(const void* a, const void* b, const void* c, void* out, double alpha, double beta) const;
  bool is_long() const;
  const char* name() const { return "reference"; }

 private:
  ops::Product product_;
};

}  // namespace hotops::cpu
