#include "backends/simt/convolution/plan.h"

#include "backends/device/strides.h"
#include "backends/device/transfer.h"
#include "backends/simt/convolution/kernels.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/units.h"
#include "backends/simt/product/product.h"
#include "core/staging.h"
#include "ops/make_product.h"

namespace hotops::simt {
namespace {

using ops::ConvolutionPiece;
using Call = ConvolutionPlan::Call;
using Step = ConvolutionPlan::Step;

// How much of the patches is gathered at a time. It stays in the cache of a large device.
constexpr int64_t kPatchBytes = 32 << 20, kLeastPositions = 128;
constexpr int64_t kScratchAlignment = 256;

ConvolutionParams params_of(const ConvolutionPiece& piece, int64_t channels) {
  const auto& [z, y, x] = piece.axes;
  ConvolutionParams params{};
  params.piece = piece;
  params.units = piece.images * piece.groups * channels * piece.positions();
  int axis = 0;
  for (const int64_t length : {x.outputs, y.outputs, z.outputs, channels, piece.groups}) {
    params.lengths[axis++] = Divisor::of(length);
  }
  params.pitch = round_up(piece.positions(), kPackBytes / size_of(piece.dtype));
  return params;
}

class Direct final : public Step {
 public:
  explicit Direct(const ConvolutionPiece& piece, bool only_mends = false)
      : params_(params_of(piece, piece.out_channels)),
        launch_(direct_convolution_kernel(), kUnitThreads) {
    params_.only_mends = only_mends;
  }

  void run(const Call& call, std::byte*) const override {
    ConvolutionParams p = params_;
    p.input = call.input;
    p.weight = call.weight + p.piece.weight_offset * size_of(p.piece.dtype);
    p.bias = call.bias;
    p.out = call.out + p.piece.out_offset * size_of(p.piece.dtype);
    launch_(ceil_div(p.units, kUnitThreads), call.stream, p);
  }

 private:
  ConvolutionParams params_;
  Launch<ConvolutionParams> launch_;
};

// Gathers the patches of a box of images and positions at a time, and multiplies the weights by
// them.
class Patches final : public Step {
 public:
  Patches(const ConvolutionPiece& piece, const ops::ConvolutionGeometry& call, const Operand& out)
      : piece_(piece),
        size_(size_of(piece.dtype)),
        lengths_{piece.images, piece.axes[0].outputs, piece.axes[1].outputs, piece.axes[2].outputs},
        out_steps_{piece.out.image, piece.axes[0].out_step, piece.axes[1].out_step,
                   piece.axes[2].out_step},
        box_(lengths_),
        gather_(patch_kernel(piece.dtype), kUnitThreads) {
    if (piece.terms() > (INT64_MAX >> 28) / piece.groups) throw std::bad_alloc();
    const Operand weights = plan_weights(shifted(call.weight, piece.weight_offset * size_));
    // Whole axes while they fit, then part of one, and one index of the rest.
    int64_t room = greater(kPatchBytes / (piece.groups * piece.terms() * size_), kLeastPositions);
    Shape last = lengths_;
    Operand to = shifted(out, piece.out_offset * size_);
    for (int axis = 3; axis >= 0; --axis) {
      if (axis == 0 && box_.last(3) == lengths_.last(3)) {
        room = greater(room * piece.positions() / params_of(piece, 1).pitch, 1);
      }
      box_[axis] = lesser(lengths_[axis], room >= 16 ? room / 8 * 8 : room);
      last[axis] = (lengths_[axis] - 1) % box_[axis] + 1;
      room = box_[axis] == lengths_[axis] ? room / box_[axis] : 1;
      if (box_[axis] < lengths_[axis]) to = shifted(to, box_[axis] * out_steps_[axis] * size_);
    }
    for (const Shape& lengths : {box_, last}) {
      if (boxes_.empty() || lengths != box_) add_box(lengths, weights, call.bias, to);
    }
    scratch_bytes =
        patches_offset_ + box_[0] * piece.groups * piece.terms() * boxes_[0].params.pitch * size_;
  }

  void run(const Call& call, std::byte* scratch) const override {
    const void* weights = call.weight + piece_.weight_offset * size_;
    if (weight_copy_) {
      weight_copy_->run(scratch, weights, call.stream);
      weights = scratch;
    }
    for (int64_t at[4] = {}; at[0] < lengths_[0];) {
      bool is_whole = true;
      int64_t offset = piece_.out_offset;
      for (int axis = 0; axis < 4; ++axis) {
        is_whole &= at[axis] + box_[axis] <= lengths_[axis];
        offset += at[axis] * out_steps_[axis];
      }
      const Box& box = boxes_[!is_whole];
      ConvolutionParams p = box.params;
      for (int axis = 0; axis < 3; ++axis) {
        p.piece.axes[axis].origin = piece_.axes[axis].source(at[axis + 1], 0);
      }
      p.input = call.input + at[0] * piece_.input.image * size_;
      p.out = scratch + patches_offset_;
      gather_(ceil_div(p.units, kUnitThreads), call.stream, p);
      box.product.run({weights, p.out, call.bias, call.out + offset * size_, 1, 1, call.stream});
      for (int axis = 3; (at[axis] += box_[axis]) >= lengths_[axis] && axis > 0; --axis)
        at[axis] = 0;
    }
  }

 private:
  struct Box {
    ConvolutionParams params;
    product::Product product;
  };

  // As [groups, out channels, terms]: where they lie if their terms are evenly spaced.
  Operand plan_weights(const Operand& weight) {
    const auto& [z, y, x] = piece_.axes;
    const auto view = [&](int alignment, const Shape& shape, const Shape& strides) {
      return make_operand(weight.name, weight.dtype, alignment, weight.device, shape, strides);
    };
    const Shape shape{piece_.groups, piece_.out_channels, piece_.terms()};
    const Shape lengths{shape[0], shape[1], piece_.in_channels, z.taps, y.taps, x.taps};
    const Shape steps{piece_.weight.group,
                      piece_.weight.out_channel,
                      piece_.weight.in_channel,
                      z.weight_step,
                      y.weight_step,
                      x.weight_step};
    if (const auto step = ops::even_step(lengths.last(4), steps.last(4))) {
      return view(weight.alignment, shape, {steps[0], steps[1], *step});
    }
    weight_copy_.emplace(view(kFullyAligned, lengths, row_major_strides(lengths)),
                         view(weight.alignment, lengths, steps));
    patches_offset_ = round_up(shape.count() * size_, kScratchAlignment);
    return view(kFullyAligned, shape, row_major_strides(shape));
  }

  // The product joins the axes of positions into its columns where `out` lets it.
  void add_box(const Shape& lengths, const Operand& weights, const Operand& bias,
               const Operand& out) {
    ConvolutionPiece part = piece_;
    part.images = lengths[0];
    for (int axis = 0; axis < 3; ++axis) part.axes[axis].outputs = lengths[axis + 1];
    const ConvolutionParams params = params_of(part, part.in_channels);
    const int64_t matrix = part.terms() * params.pitch;
    const auto view = [&](const Operand& like, int alignment, int64_t rows, int64_t columns,
                          const Shape& strides) {
      const Shape shape{lengths[0], part.groups, lengths[1], lengths[2], rows, columns};
      return make_operand(like.name, part.dtype, alignment, out.device, shape, strides);
    };
    const int64_t m = part.out_channels, k = part.terms(), n = lengths[3];
    const Operand a = view(weights, weights.alignment, m, k,
                           {0, weights.strides[0], 0, 0, weights.strides[1], weights.strides[2]});
    const Operand b = view(out, kFullyAligned, k, n,
                           {part.groups * matrix, matrix, lengths[2] * n, n, params.pitch, 1});
    const Operand c =
        bias ? view(bias, bias.alignment, m, n, {0, m * part.bias_step, 0, 0, part.bias_step, 0})
             : bias;
    const Operand to = view(out, out.alignment, m, n,
                            {part.out.image, part.out.group, out_steps_[1], out_steps_[2],
                             part.out.channel, out_steps_[3]});
    product::Problem problem(ops::make_product(a, b, c, to), {&a, &b, &c, &to});
    problem.beta_is_one = true;
    boxes_.push_back({params, product::Product(product::vendor_blas, problem)});
  }

  ConvolutionPiece piece_;
  int64_t size_;
  Shape lengths_, out_steps_, box_;  // of the images and the three axes
  Launch<ConvolutionParams> gather_;
  std::optional<Transfer> weight_copy_;
  int64_t patches_offset_ = 0;
  std::vector<Box> boxes_;  // a whole one, and perhaps one that an axis cuts short
};

}  // namespace

ConvolutionPlan::ConvolutionPlan(const ops::ConvolutionGeometry& geometry, const Operand& out) {
  for (const ConvolutionPiece& piece : geometry.pieces(out)) {
    // A patch that serves so few outputs does not repay being written.
    if (piece.terms() == 0 || (piece.out_channels <= 4 && piece.terms() <= 1024)) {
      steps_.push_back(std::make_unique<Direct>(piece));
    } else {
      steps_.push_back(std::make_unique<Patches>(piece, geometry, out));
      scratch_bytes_ = greater(scratch_bytes_, steps_.back()->scratch_bytes);
      if (piece.may_need_mending()) steps_.push_back(std::make_unique<Direct>(piece, true));
    }
  }
}

void ConvolutionPlan::run_steps(const Call& call) const {
  const Workspace workspace(scratch_bytes_, call.stream);
  for (const auto& step : steps_) step->run(call, workspace.data());
}

}  // namespace hotops::simt
