#pragma once

#include "backends/cpu/kernels/arithmetic.h"
#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {

// What `add` and `mul` share.
class ArithmeticPlan {
 public:
  ArithmeticPlan(ArithmeticKernel kernel, const auto& spec)
      : kernel_(kernel),
        loop_(RowLoop::by_elements({{spec.out, Role::kOutput}, {spec.input}, {spec.other}}, 0.15)) {
  }

  void run(const auto& args, Alpha alpha = {}) const {
    loop_.run({args.out, args.input, args.other}, [&](const Row& row) {
      kernel_(row.data[0], row.data[1], row.data[2], row.length, alpha);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  ArithmeticKernel kernel_;
  RowLoop loop_;
};

}  // namespace hotops::cpu
