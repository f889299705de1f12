#pragma once

// What the plans of linear, quantized_linear and grouped_linear share.

#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/ops/weight_form.h"
#include "backends/cpu/packed/product.h"
#include "backends/cpu/quantized/product.h"
#include "backends/cpu/rows/row_loop.h"
#include "backends/cpu/workspace.h"
#include "ops/block_checks.h"
#include "ops/epilogue.h"

namespace hotops::cpu {

// Such a weight's product has an epilogue of its own.
inline bool has_driver(const Operand& weight) {
  return weight.is_packed() || weight.dtype == DType::kUInt8;
}

inline packed::Driver driver_for(const ops::Product& product, const Operand& weight,
                                 std::string_view format) {
  if (weight.is_packed()) return PackedProduct(product, form_of(weight));
  return QuantizedProduct(product, ops::block_format(format));
}

// Has a Kernel that knows no epilogue write the sums, and then makes a pass over them.
template <class Op, class Kernel>
class WithEpilogue {
 public:
  explicit WithEpilogue(const typename Op::Spec& spec)
      : WithEpilogue(spec, ops::Epilogue(spec), ops::Epilogue(spec).sums()) {}

  void run(const typename Op::Args& args) const {
    typename Op::Args bare = args;
    bare.out = intermediate_memory(sums_bytes_);
    product_.run(bare);
    loop_.run({args.out, bare.out, ops::residual_of(args)},
              [&](const Row& row) { finish_(row.data[0], row.data[1], row.data[2], row.length); });
  }
  bool is_long() const { return product_.is_long() || loop_.is_long(); }
  const char* name() const { return product_.name(); }

 private:
  WithEpilogue(const typename Op::Spec& spec, const ops::Epilogue& epilogue, Operand sums)
      : product_(ops::without_epilogue(spec, sums)),
        sums_bytes_(sums.extent.end),
        finish_(HOTOPS_FOR_ACTIVE_ISA(epilogue_kernel)(epilogue.gate, sums.dtype)),
        loop_(RowLoop::by_rows({{spec.out, Role::kOutput, 1, sums.dtype},
                                {sums},
                                {*epilogue.residual, Role::kInput, 1, sums.dtype}},
                               epilogue.gate == ops::Gate::kNone ? 0.15 : 0.5)) {}

  Kernel product_;
  int64_t sums_bytes_;
  EpilogueKernel finish_;
  RowLoop loop_;
};

// The planner chooses the class, so that a plain call pays nothing for the others.
template <class Op, class Kernel, class DriverKernel>
struct LinearRegistration {
  LinearRegistration() { backend().add_planner(Op::schema.id, 0, plan); }

  static std::unique_ptr<Plan> plan(const PlanRequest& request) {
    if (std::ranges::any_of(request.operands, has_driver)) {
      return std::make_unique<KernelPlan<Op, DriverKernel>>(request);
    }
    if (ops::Epilogue(Op::spec_of(request)).is_needed()) {
      return std::make_unique<KernelPlan<Op, WithEpilogue<Op, Kernel>>>(request);
    }
    return std::make_unique<KernelPlan<Op, Kernel>>(request);
  }
};

}  // namespace hotops::cpu
