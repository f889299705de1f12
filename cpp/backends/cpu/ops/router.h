#pragma once

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/softmax.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/rows/row_loop.h"
#include "ops/routing.h"

namespace hotops::cpu {

// The plan of topk_softmax, topk_sigmoid and grouped_topk.
class Router {
 public:
  explicit Router(const ops::Routing& routing);
  explicit Router(const auto& spec) : Router(ops::routing_of(spec)) {}

  void run(const ops::RoutingArgs& args) const;
  void run(const auto& args) const { run(ops::routing_args_of(args)); }
  bool is_long() const { return loop_.is_long(); }

 private:
  template <class W>
  void route(const Row& row, const ops::RoutingArgs& args) const;

  int64_t tokens_, k_, groups_, kept_groups_;
  DType dtype_;
  bool renormalizes_;
  SoftmaxKernel score_;  // null if the logits are the scores
  IndexTable choices_, places_;
  RowLoop loop_;
};

}  // namespace hotops::cpu
