#pragma once

#include <memory>

#include "core/backend.h"

namespace hotops {

// A copy of an input, out of reach of the call's outputs.
struct StagedInput {
  std::shared_ptr<std::byte> memory;
  void* data;
};

// Describes a copy, or a part of a tensor. `alignment` is as `alignment_class` gives it.
Operand make_operand(ArgumentName name, DType dtype, int alignment, Device device,
                     const Shape& shape, const Shape& strides);

// `tensor` with its wide gaps closed. It keeps the order and signs of its strides, their alignment
// and which axes follow on from each other, so kernels take the same path through it.
Operand without_wide_gaps(const Operand& tensor);

// Copies `input` to workspace. `staged` is what `without_wide_gaps` made of it.
StagedInput stage_input(const Backend& backend, const Operand& staged, const Operand& input,
                        const void* data, void* stream);

}  // namespace hotops
