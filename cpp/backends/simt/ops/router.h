#pragma once

#include <algorithm>
#include <bit>

#include "backends/simt/backend.h"
#include "backends/simt/kernels/router.h"
#include "backends/simt/launch.h"
#include "ops/routing.h"

namespace hotops::simt {

// The plan of topk_softmax, topk_sigmoid and grouped_topk.
class Router {
 public:
  explicit Router(const auto& spec) : launch_(router_kernel(), kRouterThreads) {
    const ops::Routing routing = ops::routing_of(spec);
    const int64_t experts = routing.logits.shape[1];
    if (experts > kMaxExperts) {
      fail(ErrorKind::kNotImplemented, routing.logits.name, " has ", experts,
           " experts, expected at most ", kMaxExperts, " on a device");
    }
    const int64_t ranked_groups = routing.kept_groups < routing.groups ? routing.groups : 1;
    if (ranked_groups > kMostGroups) {
      fail(ErrorKind::kNotImplemented, "'num_expert_group' is ", routing.groups,
           ", expected at most ", kMostGroups, " on a GPU");
    }
    params_ = {.logits = Strided::of(routing.logits),
               .bias = Strided::of(routing.bias),
               .is_padding = Strided::of(routing.is_padding),
               .weights = Strided::of(routing.weights),
               .choices = Strided::of(routing.choices),
               .places = Strided::of(routing.places),
               .tokens = routing.logits.shape[0],
               .experts = static_cast<int>(experts),
               .k = static_cast<int>(routing.weights.shape[1]),
               .groups = static_cast<int>(routing.groups),
               .kept_groups = static_cast<int>(routing.kept_groups),
               .group_size = static_cast<int>(experts / routing.groups),
               .scale = 1,
               .scoring = routing.scoring,
               .renormalizes = routing.renormalizes,
               .teams = teams_for(experts, ranked_groups)};
  }

  void run(const auto& given) const {
    const ops::RoutingArgs args = ops::routing_args_of(given);
    RouterParams p = params_;
    p.logits.bind(args.logits);
    p.bias.bind(args.bias);
    p.is_padding.bind(args.is_padding);
    p.weights.bind(args.weights);
    p.choices.bind(args.choices);
    p.places.bind(args.places);
    p.scale = static_cast<float>(args.scale);
    launch_(p.teams.blocks_for(p.tokens), args.stream, p);
  }

 private:
  static constexpr int64_t kMaxExperts = 1 << 30;

  // A warp reduces most cheaply, so a token gets more threads only to hold its experts or groups.
  static Teams teams_for(int64_t experts, int64_t groups) {
    const int64_t wanted =
        std::max({lesser(experts, device_limits().warp), ceil_div(experts, kHeldExperts), groups});
    const int width_log2 = std::bit_width<uint64_t>(lesser(wanted, kRouterThreads) - 1);
    return {width_log2, std::countr_zero<uint64_t>(kRouterThreads) - width_log2, false};
  }

  Launch<RouterParams> launch_;
  RouterParams params_;
};

}  // namespace hotops::simt
