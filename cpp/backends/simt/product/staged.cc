#include "backends/simt/product/steps.h"

#include <optional>

#include "backends/device/transfer.h"
#include "backends/simt/product/blas_call.h"
#include "backends/simt/runtime.h"
#include "core/staging.h"

namespace hotops::simt::product {
namespace {

// Calls `visit` with each axis of `tensor`, outermost first.
template <class AnyProblem, class Visit>
void for_each_axis(AnyProblem& problem, Tensor tensor, Visit visit) {
  for (auto& axis : problem.batch) visit(axis);
  visit(problem.rows(tensor));
  visit(problem.columns(tensor));
}

// `tensor`, with only one slice of each axis along which `model` repeats.
Operand operand_of(const Problem& problem, Tensor tensor, const Problem& model,
                   Tensor model_tensor) {
  Shape shape, strides;
  for_each_axis(model, model_tensor, [&](const Axis& axis) {
    shape.push_back(axis.strides[model_tensor] == 0 ? 1 : axis.length);
  });
  for_each_axis(problem, tensor,
                [&](const Axis& axis) { strides.push_back(axis.strides[tensor]); });
  return make_operand({"a matrix"}, problem.dtypes[tensor],
                      __builtin_ctz(problem.alignments[tensor]), problem.device, shape, strides);
}

Operand operand_of(const Problem& problem, Tensor tensor) {
  return operand_of(problem, tensor, problem, tensor);
}

// Keeps the order of the matrix axes, and the batch axes that repeat.
void pack(Problem& problem, Tensor tensor) {
  Axis *inner = &problem.columns(tensor), *outer = &problem.rows(tensor);
  const int64_t inner_step = magnitude(inner->strides[tensor]);
  const int64_t outer_step = magnitude(outer->strides[tensor]);
  if (inner->length == 1 || (outer->length > 1 && outer_step != 0 && outer_step < inner_step)) {
    std::swap(inner, outer);
  }
  inner->strides[tensor] = 1;
  outer->strides[tensor] =
      round_up(inner->length, kWidestAlignment / size_of(problem.dtypes[tensor]));
  int64_t stride = outer->strides[tensor] * outer->length;
  for (Axis& axis : problem.batch) {
    if (axis.strides[tensor] == 0) continue;
    axis.strides[tensor] = stride;
    stride *= axis.length;
  }
}

// Keeps all that a BLAS could choose a kernel by.
void close_gaps(Problem& problem, Tensor tensor) {
  const Shape strides = without_wide_gaps(operand_of(problem, tensor)).strides;
  int index = 0;
  for_each_axis(problem, tensor, [&](Axis& axis) { axis.strides[tensor] = strides[index++]; });
}

// Describes the copy of `tensor` that BLAS gets instead, if it needs one. BLAS sums in an order
// that depends on alignment, so a misaligned tensor is moved too.
bool restage(Problem& problem, Tensor tensor, DType dtype) {
  if (problem.dtypes[tensor] != dtype || !is_addressable(problem, tensor)) {
    problem.dtypes[tensor] = dtype;
    pack(problem, tensor);
  } else if (problem.alignments[tensor] < kWidestAlignment) {
    close_gaps(problem, tensor);
  } else {
    return false;
  }
  problem.alignments[tensor] = kWidestAlignment;
  return true;
}

bool c_is_a_bias(const Problem& problem) {
  return problem.has(kC) && problem.beta_is_one && problem.batch.empty() &&
         (problem.m.length == 1 || problem.m.strides[kC] == 0) && is_row_major(problem, kOut);
}

OwnedStep loop_over_batch(Library library, const Problem& problem) {
  const auto plan = [&](const Problem& piece) { return loop_over_batch(library, piece); };
  if (problem.batch.size() > 1) return split(problem, problem.batch[0], 1, plan);
  if (!problem.batch.empty() && problem.batch[0].length > kMaxBatch) {
    return split(problem, problem.batch[0], kMaxBatch, plan);
  }
  return library(BlasCall(problem));
}

class Staged final : public Step {
 public:
  Staged(Library library, const Problem& given) {
    Problem staged = given;
    for (Tensor factor : {kA, kB}) {
      if (restage(staged, factor, given.dtypes[kA])) plan_copy(factor, given, staged);
    }
    if (restage(staged, kOut, blas_result_dtype(given.dtypes[kOut]))) {
      plan_copy(kOut, given, staged);
    }
    if (c_is_a_bias(staged)) plan_with_bias(library, given, staged);
    if (!inner_) plan_without_bias(library, given, staged);
    inner_offset_ = reserve(inner_->scratch_bytes());
  }

  void run(const Arguments& given, std::byte* scratch) const override {
    Arguments staged = given;
    for (Tensor input : {kA, kB, kC}) {
      if (!copies_[input]) continue;
      if (input == kC && copies_bias_only_in_place_ && given.data[kC] != given.data[kOut]) continue;
      staged.data[input] = scratch + offsets_[input];
      copies_[input]->run(staged.data[input], given.data[input], given.stream);
    }
    if (copies_[kOut]) staged.data[kOut] = scratch + offsets_[kOut];
    if (c_to_out_ && given.beta != 0 && given.data[kC] != staged.data[kOut]) {
      c_to_out_->run(staged.data[kOut], given.data[kC], given.stream);
    }
    inner_->run(staged, scratch + inner_offset_);
    if (copies_[kOut]) copies_[kOut]->run(given.data[kOut], staged.data[kOut], given.stream);
  }

 private:
  int64_t reserve(int64_t bytes) {
    const int64_t offset = round_up(scratch_bytes_, kScratchAlignment);
    scratch_bytes_ = offset + bytes;
    return offset;
  }

  void plan_copy(Tensor tensor, const Problem& given, const Problem& staged) {
    const Operand copy = operand_of(staged, tensor);
    const Operand original = operand_of(given, tensor, staged, tensor);
    offsets_[tensor] = reserve(copy.extent.end);
    if (tensor == kOut) {
      copies_[tensor].emplace(original, copy);
    } else {
      copies_[tensor].emplace(copy, original);
    }
  }

  void plan_with_bias(Library library, const Problem& given, Problem staged) {
    const bool is_ready = given.dtypes[kC] == staged.dtypes[kOut] && given.n.strides[kC] == 1 &&
                          given.alignments[kC] == kWidestAlignment;
    staged.dtypes[kC] = staged.dtypes[kOut];
    staged.n.strides[kC] = 1;
    staged.alignments[kC] = kWidestAlignment;
    inner_ = library(BlasCall(staged));
    // A single row may be computed in place, which no library promises for a bias.
    if (inner_ && (!is_ready || given.m.length == 1)) plan_copy(kC, given, staged);
    copies_bias_only_in_place_ = is_ready;
  }

  void plan_without_bias(Library library, const Problem& given, Problem staged) {
    if (given.has(kC)) {
      c_to_out_.emplace(operand_of(staged, kOut), operand_of(given, kC, staged, kOut));
    }
    staged.dtypes[kC] = DType::kNone;
    inner_ = loop_over_batch(library, staged);
  }

  PerTensor<std::optional<Transfer>> copies_;
  PerTensor<int64_t> offsets_{};
  bool copies_bias_only_in_place_ = false;
  std::optional<Transfer> c_to_out_;
  OwnedStep inner_;
  int64_t inner_offset_;
};

class InFloat32 final : public Step {
 public:
  InFloat32(const Problem& given, const PlanPiece& plan) {
    Problem wide = given;
    for (Tensor tensor : {kA, kOut}) restage(wide, tensor, DType::kFloat32);
    const Operand a = operand_of(wide, kA), out = operand_of(wide, kOut);
    widen_.emplace(a, operand_of(given, kA, wide, kA));
    narrow_.emplace(operand_of(given, kOut, wide, kOut), out);
    inner_ = plan(wide);
    out_offset_ = round_up(a.extent.end, kScratchAlignment);
    inner_offset_ = round_up(out_offset_ + out.extent.end, kScratchAlignment);
    scratch_bytes_ = inner_offset_ + inner_->scratch_bytes();
  }

  void run(const Arguments& given, std::byte* scratch) const override {
    Arguments wide = given;
    wide.data[kA] = scratch;
    wide.data[kOut] = scratch + out_offset_;
    widen_->run(wide.data[kA], given.data[kA], given.stream);
    inner_->run(wide, scratch + inner_offset_);
    narrow_->run(given.data[kOut], wide.data[kOut], given.stream);
  }

 private:
  std::optional<Transfer> widen_, narrow_;
  OwnedStep inner_;
  int64_t out_offset_, inner_offset_;
};

}  // namespace

OwnedStep in_float32(const Problem& problem, const PlanPiece& plan) {
  return std::make_unique<InFloat32>(problem, plan);
}

OwnedStep stage_for(Library library, const Problem& problem) {
  return std::make_unique<Staged>(library, problem);
}

}  // namespace hotops::simt::product
