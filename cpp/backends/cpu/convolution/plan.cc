#include "backends/cpu/convolution/plan.h"

#include "backends/cpu/rows/strided_copy.h"
#include "backends/cpu/workspace.h"

namespace hotops::cpu {
namespace {

using namespace convolution;

// For a piece without terms, which covers all of `out`.
class BiasOnly final : public Step {
 public:
  BiasOnly(const ConvolutionPiece& piece, const Operand& out, int channel_axis)
      : copy_(out.shape, out.dtype, byte_strides(out, out.rank()),
              bias_strides(piece, out, channel_axis)) {
    effort = copy_.effort();
  }

  void run(const Call& call) const override {
    static constexpr uint64_t kZero = 0;
    copy_.run(call.out, call.bias ? static_cast<const void*>(call.bias) : &kZero, call.threads);
  }

 private:
  static Shape bias_strides(const ConvolutionPiece& piece, const Operand& out, int channel_axis) {
    Shape strides;
    while (strides.rank() < out.rank()) strides.push_back(0);
    strides[channel_axis] = piece.bias_step * size_of(piece.dtype);
    return strides;
  }

  StridedCopy copy_;
};

}  // namespace

ConvolutionPlan::ConvolutionPlan(const ops::ConvolutionGeometry& geometry, const Operand& out) {
  for (const ConvolutionPiece& piece : geometry.pieces(out)) {
    auto step = piece.terms() == 0
                    ? std::make_unique<BiasOnly>(piece, out, 1 - geometry.weight.rank())
                    : plan_depthwise(piece);
    if (!step) step = plan_patches(piece);
    effort_.nanoseconds += step->effort.nanoseconds;
    shared_bytes_ = greater(shared_bytes_, step->shared_bytes);
    worker_bytes_ = greater(worker_bytes_, step->worker_bytes);
    name_ = step->name;
    steps_.push_back(std::move(step));
    if (piece.may_need_mending()) steps_.push_back(plan_edges(piece));
  }
}

void ConvolutionPlan::run(const void* input, const void* weight, const void* bias,
                          void* out) const {
  const int threads = effort_.threads();
  Call call{static_cast<const std::byte*>(input),
            static_cast<const std::byte*>(weight),
            static_cast<const std::byte*>(bias),
            static_cast<std::byte*>(out),
            intermediate_memory(shared_bytes_),
            workspace(worker_bytes_, threads),
            1};
  for (const auto& step : steps_) {
    call.threads = static_cast<int>(lesser(threads, step->effort.threads()));
    step->run(call);
  }
}

}  // namespace hotops::cpu
