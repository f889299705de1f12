#pragma once

// Vendors' compilers see this, so it is C++17. Steps and offsets count elements.

#include "core/arithmetic.h"
#include "core/dtype.h"

namespace hotops::ops {

struct IndexRange {
  int64_t begin, end;
};

// Those `i` below `count` for which `first + i * step` is from 0 and below `length`.
static constexpr IndexRange range_within(int64_t first, int64_t step, int64_t count,
                                         int64_t length) {
  const int64_t begin = first >= 0 ? 0 : lesser(count, ceil_div(-first, step));
  if (first + (count - 1) * step < length) return {begin, count};
  return {begin, first >= length ? begin : greater(begin, ceil_div(length - first, step))};
}

struct ConvolutionAxis {
  // The input that an output's tap reads. Outside the input there are zeros.
  constexpr int64_t source(int64_t output, int64_t tap) const {
    return origin + output * stride + tap * dilation;
  }
  constexpr bool holds(int64_t input) const { return input >= 0 && input < inputs; }
  // Whether all of an output's taps are within the input.
  constexpr bool is_inner(int64_t output) const {
    return holds(source(output, 0)) && holds(source(output, taps - 1));
  }
  // Those that are, of `count` from `first` on, and counted from there.
  constexpr IndexRange inner_outputs(int64_t first, int64_t count) const {
    return range_within(source(first, 0), stride, count, inputs - (taps - 1) * dilation);
  }
  constexpr bool has_edges() const { return !is_inner(0) || !is_inner(outputs - 1); }

  int64_t inputs = 1, outputs = 1, taps = 1;
  int64_t origin = 0, stride = 1, dilation = 1;  // the last two are positive
  int64_t input_step = 0, weight_step = 0, out_step = 0;
};

// A plain convolution along three axes, which writes some or all of a call's outputs.
struct ConvolutionPiece {
  struct Steps {
    int64_t image, group, channel;
  };

  constexpr int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
  // The terms of an output's sum. With none, it is the bias.
  constexpr int64_t terms() const { return in_channels * taps(); }
  constexpr int64_t positions() const {
    return axes[0].outputs * axes[1].outputs * axes[2].outputs;
  }
  // A transposed convolution has no padding. A tap outside its input is no term at all, but read as
  // a zero it makes NaN of a weight that is not finite.
  constexpr bool may_need_mending() const {
    return is_transposed && terms() > 0 &&
           (axes[0].has_edges() || axes[1].has_edges() || axes[2].has_edges());
  }

  DType dtype;
  bool has_bias, is_transposed;
  int64_t images, groups;
  int64_t in_channels, out_channels;  // of a group
  ConvolutionAxis axes[3];
  Steps input, out;
  struct {
    int64_t group, out_channel, in_channel;
  } weight;
  int64_t bias_step, weight_offset, out_offset;
};

}  // namespace hotops::ops
