#include <algorithm>
#include <bit>

#include "backends/simt/backend.h"
#include "backends/simt/kernels/router.h"
#include "backends/simt/launch.h"
#include "schemas/topk_softmax.h"

namespace hotops::simt {
namespace {

constexpr int64_t kMaxExperts = 1 << 30;

// A warp reduces most cheaply, so a token gets more threads only to hold its experts.
Teams teams_for(int64_t experts) {
  const int64_t wanted =
      greater(lesser(experts, device_limits().warp), ceil_div(experts, kHeldExperts));
  const int width_log2 =
      std::bit_width<uint64_t>(std::clamp<int64_t>(wanted, 1, kRouterThreads) - 1);
  return {width_log2, std::countr_zero<uint64_t>(kRouterThreads) - width_log2, false};
}

class TopkSoftmax {
 public:
  explicit TopkSoftmax(const ops::TopkSoftmax::Spec& spec)
      : launch_(router_kernel(), kRouterThreads) {
    const int64_t experts = spec.gating_output.shape[1];
    if (experts > kMaxExperts) {
      fail(ErrorKind::kNotImplemented, "'gating_output' has ", experts,
           " experts, expected at most ", kMaxExperts, " on a device");
    }
    params_ = {.logits = Strided::of(spec.gating_output),
               .bias = Strided::of(spec.bias),
               .is_padding = Strided::of(spec.is_padding),
               .weights = Strided::of(spec.topk_weights),
               .choices = Strided::of(spec.topk_indices),
               .places = Strided::of(spec.token_expert_indices),
               .tokens = spec.gating_output.shape[0],
               .experts = static_cast<int>(experts),
               .k = static_cast<int>(spec.topk_weights.shape[1]),
               .renormalizes = spec.renormalize,
               .teams = teams_for(experts)};
  }

  void run(const ops::TopkSoftmax::Args& args) const {
    RouterParams p = params_;
    p.logits.bind(args.gating_output);
    p.bias.bind(args.bias);
    p.is_padding.bind(args.is_padding);
    p.weights.bind(args.topk_weights);
    p.choices.bind(args.topk_indices);
    p.places.bind(args.token_expert_indices);
    if (p.k > 0) launch_(p.teams.blocks_for(p.tokens), args.stream, p);
  }

 private:
  Launch<RouterParams> launch_;
  RouterParams params_;
};

const DeviceRegistration<ops::TopkSoftmax, TopkSoftmax> registration;

}  // namespace
}  // namespace hotops::simt
