#include "schemas/causal_conv1d.h"
#include "backends/simt/backend.h"
#include "backends/simt/launch.h"
#include "backends/simt/linear_attention/arguments.h"

namespace hotops::simt {
namespace {

class CausalConv1d {
 public:
  explicit CausalConv1d(const ops::CausalConv1d::Spec& spec)
      : convolve_(causal_convolution_kernel(), kLinearAttentionThreads),
        shift_states_(causal_state_kernel(), kLinearAttentionThreads) {
    const int64_t inner = spec.input.shape[-1];
    params_ = {.batch = batch_of(spec),
               .input = split_tensor(spec.input, inner, 0),
               .weight = split_tensor(spec.weight, inner, 1, 0),
               .bias = split_tensor(spec.bias, inner, 0, 0),
               .states = split_tensor(spec.states, inner, 1),
               .out = split_tensor(spec.out, inner, 0),
               .channels = spec.input.shape.without(0).count(),
               .width = spec.weight.shape[-1],
               .inner_channels = Divisor::of(inner),
               .applies_silu = spec.activation == "silu"};
  }

  void run(const ops::CausalConv1d::Args& args) const {
    CausalConvolutionParams p = params_;
    bind_batch(p.batch, args);
    bind(p.input, args.input);
    bind(p.weight, args.weight);
    bind(p.bias, args.bias);
    bind(p.states, args.states);
    bind(p.out, args.out);
    const int64_t blocks = ceil_div(p.channels, kLinearAttentionThreads);
    convolve_(ceil_div(p.batch.tokens, kCausalTokens) * blocks, args.stream, p);
    shift_states_(p.batch.size * blocks, args.stream, p);
  }

 private:
  Launch<CausalConvolutionParams> convolve_, shift_states_;
  CausalConvolutionParams params_;
};

const DeviceRegistration<ops::CausalConv1d, CausalConv1d> registration;

}  // namespace
}  // namespace hotops::simt
