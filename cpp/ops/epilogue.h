#pragma once

// What linear, quantized_linear and grouped_linear do with their sums. `Spec` is one of theirs.

#include <string_view>

#include "core/operand.h"
#include "ops/product.h"

namespace hotops::ops {

inline const Operand kAbsent({"nothing"}, Layout{});

inline Gate gate_of(std::string_view activation) {
  if (activation == "none") return Gate::kNone;
  if (activation == "silu_and_mul") return Gate::kSilu;
  return activation == "gelu_and_mul" ? Gate::kGelu : Gate::kGeluTanh;
}

// out = gate(sums) + residual, rounded once.
struct Epilogue {
  template <class Spec>
  explicit Epilogue(const Spec& spec) : gate(gate_of(spec.activation)), out(spec.out) {
    if constexpr (requires { spec.residual; }) residual = &spec.residual;
  }

  bool is_needed() const { return gate != Gate::kNone || *residual; }

  // Row-major and unrounded, for a back end that runs the epilogue as a pass of its own.
  Operand sums() const {
    Operand sums({"out"}, Layout{});
    Shape shape = out.shape;
    if (gate != Gate::kNone) shape[-1] *= 2;
    sums.device = out.device;
    sums.describe_new(accumulation_dtype(out.dtype), shape);
    return sums;
  }

  Gate gate;
  const Operand& out;
  const Operand* residual = &kAbsent;  // never null
};

// The call that writes `sums`.
template <class Spec>
Spec without_epilogue(const Spec& spec, Operand& sums) {
  if constexpr (requires { spec.offsets; }) {
    return {spec.input, spec.weights, spec.offsets, spec.format, sums, "none", spec.bias};
  } else if constexpr (requires { spec.blocks; }) {
    return {spec.input, spec.blocks, spec.format, spec.bias, sums, "none", kAbsent};
  } else {
    return {spec.input, spec.weight, spec.bias, sums, "none", kAbsent};
  }
}

template <class Args>
const void* residual_of(const Args& args) {
  if constexpr (requires { args.residual; }) return args.residual;
  return nullptr;
}

}  // namespace hotops::ops
