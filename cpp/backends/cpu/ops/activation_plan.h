#pragma once

#include "backends/cpu/kernels/activation.h"
#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {

// The kernel of each operator that applies one function to every element.
class ActivationPlan {
 public:
  ActivationPlan(Activation activation, const Operand& input, const Operand& out)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(activation_kernel)(activation, out.dtype)),
        loop_(RowLoop::by_elements({{out, Role::kOutput}, {input}},
                                   activation == Activation::kRelu ? 0.15 : 0.5)) {}

  void run(const auto& args) const {
    loop_.run({args.out, args.input},
              [&](const Row& row) { kernel_(row.data[0], row.data[1], row.length); });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  ActivationKernel kernel_;
  RowLoop loop_;
};

}  // namespace hotops::cpu
