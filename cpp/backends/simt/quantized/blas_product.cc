#include "backends/simt/quantized/blas_product.h"

#include <variant>

#include "backends/simt/packed/moves.h"
#include "backends/simt/product/product.h"
#include "backends/simt/product/steps.h"
#include "backends/simt/quantized/conversion.h"
#include "ops/make_product.h"

namespace hotops::simt::quantized {
namespace {

using product::kA;
using product::kB;
using product::Problem;

Problem with_float_weights(Problem problem) {
  problem.dtypes[kB] = problem.dtypes[kA];
  problem.alignments[kB] = product::kWidestAlignment;
  problem.k.strides[kB] = 1;
  problem.n.strides[kB] = problem.n.length > 1 ? problem.k.length : 0;
  return problem;
}

using Dequantizing = std::variant<BlockConversion, packed::Dequantizing>;

Dequantizing plan_dequantizing(const Problem& problem, Operand blocks, BlockFormat format) {
  if (blocks.is_packed()) return packed::Dequantizing(blocks, problem.n.length, problem.dtypes[kA]);
  blocks.shape[0] = problem.n.length;
  Operand values = blocks;
  values.describe_new(problem.dtypes[kA], {problem.n.length, problem.k.length});
  return BlockConversion::to_values(blocks, values, format);
}

// `problem` has some consecutive rows of `blocks` as its `b`.
class Dequantized final : public product::Step {
 public:
  Dequantized(const Problem& problem, const Operand& blocks, BlockFormat format)
      : conversion_(plan_dequantizing(problem, blocks, format)),
        product_(product::vendor_blas, with_float_weights(problem)) {
    scratch_bytes_ = problem.n.length * problem.k.length * size_of(problem.dtypes[kA]);
  }

  void run(const product::Arguments& given, std::byte* scratch) const override {
    std::visit([&](const auto& each) { each.run(given.data[kB], scratch, given.stream); },
               conversion_);
    product::Arguments dequantized = given;
    dequantized.data[kB] = scratch;
    product_.run(dequantized);
  }

 private:
  Dequantizing conversion_;
  product::Product product_;
};

}  // namespace

BlasProduct::BlasProduct(const Operand& input, const Operand& blocks, const Operand& bias,
                         const Operand& out, BlockFormat format)
    : blocks_(blocks, format) {
  const Operand& dense = blocks_.layout();
  Problem problem(ops::make_linear_product(input, dense, bias, out), {&input, &dense, &bias, &out});
  problem.beta_is_one = true;
  // Pieces of the product start at multiples of eight rows.
  if (dense.is_packed()) {
    problem.n.strides[kB] = packed::panels_of(dense).panel_bytes / packed::kPanelRows;
  }
  const auto plan = [&](const Problem& piece) -> product::OwnedStep {
    return std::make_unique<Dequantized>(piece, dense, format);
  };
  const int64_t most = product::max_columns(problem);
  step_ = problem.n.length > most ? split(problem, problem.n, most, plan) : plan(problem);
}

void BlasProduct::run(const void* input, const void* blocks, const void* bias, void* out,
                      void* stream) const {
  const Workspace workspace(step_->scratch_bytes(), stream);
  const DenseRows::Held dense(blocks_, blocks, stream);
  step_->run({input, dense.data(), bias, out, 1, 1, stream}, workspace.data());
}

}  // namespace hotops::simt::quantized
