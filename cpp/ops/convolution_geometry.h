#pragma once

// What conv1d, conv2d, conv3d and convolution all reduce to.

#include <optional>
#include <vector>

#include "core/integers_or_choice.h"
#include "ops/convolution_piece.h"

namespace hotops::ops {

struct ConvolutionGeometry {
  template <class Spec>
  static ConvolutionGeometry of(const Spec& s) {
    if constexpr (requires { s.transposed; }) {
      return {s.input,    s.weight, s.bias,       s.stride,        {s.padding, {}},
              s.dilation, s.groups, s.transposed, s.output_padding};
    } else {
      return {s.input, s.weight, s.bias, s.stride, s.padding, s.dilation, s.groups};
    }
  }

  // Throws unless the arguments fit.
  Shape checked_shape() const;

  // For a checked call whose `out` has elements, in the order in which they must run. A transposed
  // convolution has one for each remainder of the outputs' positions by the strides.
  std::vector<ConvolutionPiece> pieces(const Operand& out) const;

  const Operand &input, &weight, &bias;
  Shape stride;
  IntegersOrChoice padding;
  Shape dilation;
  int64_t groups;
  bool transposed = false;
  Shape output_padding = {0};
};

// For the schemas' results. Only the first takes an input without a batch.
Shape convolved(const Operand& input, const Operand& weight, const Operand& bias,
                const Shape& stride, const IntegersOrChoice& padding, const Shape& dilation,
                int64_t groups);
Shape convolved(const Operand& input, const Operand& weight, const Operand& bias,
                const Shape& stride, const Shape& padding, const Shape& dilation, int64_t groups,
                bool transposed, const Shape& output_padding);

// The one step that goes through these axes in row-major order, if there is one.
std::optional<int64_t> even_step(const Shape& lengths, const Shape& steps);

}  // namespace hotops::ops
