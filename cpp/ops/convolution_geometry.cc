#include "ops/convolution_geometry.h"

#include <numeric>

#include "ops/checks.h"

namespace hotops::ops {
namespace {

constexpr int kAxes = 3;
constexpr int64_t kLargestAttribute = INT32_MAX;
constexpr int64_t kLongest = int64_t{1} << 60;

int64_t on_axis(const Shape& integers, int axis) {
  return integers.rank() == 0 ? 0 : integers[integers.rank() == 1 ? 0 : axis];
}

void expect_integers(const char* name, const Shape& integers, int axes, int64_t least) {
  if (integers.rank() != 1 && integers.rank() != axes) {
    fail(ErrorKind::kValue, ArgumentName{name}, " is ", integers, ", expected one integer",
         axes == 1 ? "" : join({" or ", axes}));
  }
  for (const int64_t integer : integers) {
    if (integer >= least && integer <= kLargestAttribute) continue;
    fail(ErrorKind::kValue, ArgumentName{name}, " is ", integers, ", expected ", least, " to ",
         kLargestAttribute);
  }
}

int64_t checked_out_channels(const ConvolutionGeometry& call, int64_t in_channels) {
  const Operand& weight = call.weight;
  if (call.groups < 1 || call.groups > kLargestAttribute || weight.shape[0] % call.groups != 0) {
    fail(ErrorKind::kValue, "'groups' is ", call.groups, ", expected a positive divisor of the ",
         weight.shape[0], " channels on axis 0 of 'weight'");
  }
  const __int128_t in_all_groups = __int128_t{weight.shape[1]} * call.groups;
  if (in_all_groups > kLongest) refuse_shape(weight, "fewer channels");
  const int64_t first = weight.shape[0], second = static_cast<int64_t>(in_all_groups);
  if (const int64_t expected = call.transposed ? first : second; in_channels != expected) {
    refuse_shape(call.input, expected, " channels to suit 'weight' of shape ", weight.shape, " in ",
                 call.groups, call.groups == 1 ? " group" : " groups");
  }
  return call.transposed ? second : first;
}

int64_t checked_length(const ConvolutionGeometry& call, int axis, int64_t inputs) {
  const int64_t taps = call.weight.shape[2 + axis], extra = on_axis(call.output_padding, axis);
  const int64_t stride = on_axis(call.stride, axis), dilation = on_axis(call.dilation, axis);
  const int64_t padding = on_axis(call.padding.integers, axis);
  const __int128_t span = __int128_t{taps - 1} * dilation + 1;
  if (taps == 0 || span > kLongest) refuse_shape(call.weight, "a kernel that spans 1 to 2^60");
  if (extra >= (call.transposed ? greater(stride, dilation) : 1)) {
    fail(ErrorKind::kValue, "'output_padding' is ", call.output_padding, ", expected ",
         call.transposed ? "less than the stride or the dilation" : "0 unless transposed");
  }
  if (call.padding.choice == "same") {
    if (stride == 1) return inputs;
    fail(ErrorKind::kValue, "'stride' is ", call.stride, ", expected 1 with the padding 'same'");
  }
  if (call.transposed) {
    const __int128_t length = __int128_t{inputs - 1} * stride - 2 * padding + span + extra;
    if (length >= 1 && length <= kLongest) return static_cast<int64_t>(length);
    refuse_shape(call.input, "lengths that give 1 to 2^60 outputs with the padding ",
                 call.padding.integers);
  }
  const __int128_t spare = __int128_t{inputs} + 2 * padding - span;
  if (spare > kLongest) refuse_shape(call.input, "lengths of at most 2^60");
  if (spare >= 0) return static_cast<int64_t>(spare) / stride + 1;
  refuse_shape(call.input,
               "lengths that, when padded, hold the dilated kernel of 'weight' of shape ",
               call.weight.shape);
}

struct Phase {
  ConvolutionAxis axis;
  int64_t weight_offset = 0, out_offset = 0;
};

// Input i and tap t of a transposed convolution add to output i * stride + t * dilation + origin.
// So the outputs with one remainder by the stride are a plain convolution with every so many taps.
std::vector<Phase> phases_of(const ConvolutionAxis& whole) {
  const int64_t common = std::gcd(whole.stride, whole.dilation), period = whole.stride / common;
  std::vector<Phase> phases;
  for (int64_t first_tap = 0; first_tap < lesser(whole.taps, period); ++first_tap) {
    const int64_t taps = ceil_div(whole.taps - first_tap, period);
    const int64_t last_tap = first_tap + (taps - 1) * period;
    const int64_t reach = last_tap * whole.dilation + whole.origin;
    const int64_t first = (reach % whole.stride + whole.stride) % whole.stride;
    if (first >= whole.outputs) continue;
    const int64_t outputs = ceil_div(whole.outputs - first, whole.stride);
    const ConvolutionAxis axis{.inputs = whole.inputs,
                               .outputs = outputs,
                               .taps = taps,
                               .origin = (first - reach) / whole.stride,
                               .stride = 1,
                               .dilation = whole.dilation / common,
                               .input_step = whole.input_step,
                               .weight_step = taps > 1 ? -period * whole.weight_step : 0,
                               .out_step = outputs > 1 ? whole.stride * whole.out_step : 0};
    phases.push_back({axis, last_tap * whole.weight_step, first * whole.out_step});
  }
  return phases;
}

// As if it were not transposed, but for the channels of its weight.
ConvolutionPiece whole_piece(const ConvolutionGeometry& call, const Operand& out) {
  const Operand &input = call.input, &weight = call.weight;
  const int axes = weight.rank() - 2, channel = -axes - 1;
  const bool has_batch = input.rank() == weight.rank();
  ConvolutionPiece piece{};
  piece.dtype = out.dtype;
  piece.has_bias = static_cast<bool>(call.bias);
  piece.is_transposed = call.transposed;
  piece.bias_step = call.bias ? call.bias.strides[0] : 0;
  piece.images = has_batch ? input.shape[0] : 1;
  piece.groups = call.groups;
  piece.in_channels = input.shape[channel] / call.groups;
  piece.out_channels = out.shape[channel] / call.groups;
  const auto steps_of = [&](const Operand& tensor, int64_t channels) -> ConvolutionPiece::Steps {
    return {has_batch ? tensor.strides[0] : 0, channels * tensor.strides[channel],
            tensor.strides[channel]};
  };
  piece.input = steps_of(input, piece.in_channels);
  piece.out = steps_of(out, piece.out_channels);
  piece.weight = {weight.shape[0] / call.groups * weight.strides[0],
                  weight.strides[call.transposed], weight.strides[!call.transposed]};
  for (int axis = 0; axis < axes; ++axis) {
    const int own = axis - axes;
    const int64_t taps = weight.shape[own], dilation = on_axis(call.dilation, axis);
    // Of an odd total, PyTorch puts the smaller half first.
    const int64_t before = call.padding.choice == "same" ? (taps - 1) * dilation / 2
                                                         : on_axis(call.padding.integers, axis);
    piece.axes[kAxes + own] = {.inputs = input.shape[own],
                               .outputs = out.shape[own],
                               .taps = taps,
                               .origin = -before,
                               .stride = on_axis(call.stride, axis),
                               .dilation = dilation,
                               .input_step = input.strides[own],
                               .weight_step = weight.strides[own],
                               .out_step = out.strides[own]};
  }
  return piece;
}

}  // namespace

Shape ConvolutionGeometry::checked_shape() const {
  const int axes = weight.rank() - 2;
  if (axes < 1 || axes > kAxes) refuse_shape(weight, "rank 3, 4 or 5");
  if (input.rank() != axes + 1 && input.rank() != axes + 2) {
    refuse_shape(input, "rank ", axes + 2, ", or ", axes + 1, " without a batch");
  }
  expect_integers("stride", stride, axes, 1);
  if (padding.choice.empty()) expect_integers("padding", padding.integers, axes, 0);
  expect_integers("dilation", dilation, axes, 1);
  expect_integers("output_padding", output_padding, axes, 0);
  Shape shape = input.shape;
  shape[-axes - 1] = checked_out_channels(*this, shape[-axes - 1]);
  expect_shape(bias, {shape[-axes - 1]});
  for (int axis = 0; axis < axes; ++axis) {
    shape[axis - axes] = checked_length(*this, axis, shape[axis - axes]);
  }
  return shape;
}

std::vector<ConvolutionPiece> ConvolutionGeometry::pieces(const Operand& out) const {
  const ConvolutionPiece whole = whole_piece(*this, out);
  ConvolutionPiece only_bias = whole;
  only_bias.in_channels = 0;
  for (ConvolutionAxis& axis : only_bias.axes) axis.taps = 0;
  if (input.empty()) return {only_bias};
  std::vector<ConvolutionPiece> pieces{whole};
  if (!transposed) return pieces;

  for (int axis = 0; axis < kAxes; ++axis) {
    std::vector<ConvolutionPiece> finer;
    for (const Phase& phase : phases_of(whole.axes[axis])) {
      for (ConvolutionPiece piece : pieces) {
        piece.axes[axis] = phase.axis;
        piece.weight_offset += phase.weight_offset;
        piece.out_offset += phase.out_offset;
        finer.push_back(piece);
      }
    }
    pieces = std::move(finer);
  }
  int64_t reached = 0;
  for (const ConvolutionPiece& piece : pieces) reached += piece.positions();
  if (reached < whole.positions()) pieces.insert(pieces.begin(), only_bias);
  return pieces;
}

Shape convolved(const Operand& input, const Operand& weight, const Operand& bias,
                const Shape& stride, const IntegersOrChoice& padding, const Shape& dilation,
                int64_t groups) {
  return ConvolutionGeometry{input, weight, bias, stride, padding, dilation, groups}
      .checked_shape();
}

Shape convolved(const Operand& input, const Operand& weight, const Operand& bias,
                const Shape& stride, const Shape& padding, const Shape& dilation, int64_t groups,
                bool transposed, const Shape& output_padding) {
  if (input.rank() != weight.rank()) refuse_shape(input, "rank ", weight.rank(), " like 'weight'");
  const ConvolutionGeometry call{input,    weight, bias,       stride,        {padding, {}},
                                 dilation, groups, transposed, output_padding};
  return call.checked_shape();
}

std::optional<int64_t> even_step(const Shape& lengths, const Shape& steps) {
  int64_t count = 1, step = 1;
  for (int axis = lengths.rank() - 1; axis >= 0; --axis) {
    if (lengths[axis] == 1) continue;
    if (count == 1) step = steps[axis];
    if (steps[axis] != step * count) return std::nullopt;
    count *= lengths[axis];
  }
  return step;
}

}  // namespace hotops::ops
