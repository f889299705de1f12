#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/kernels/teams.h"
#include "backends/simt/layout/strided.h"
#include "ops/scoring.h"

namespace hotops::simt {

constexpr int kRouterThreads = 128;
// So many of a thread's experts stay in registers. It reads any more again for each choice.
constexpr int kHeldExperts = 8;

// If any are left out. Each has a thread, and a bit in a mask.
constexpr int kMostGroups = 32;

struct RouterParams {
  Strided logits, bias, is_padding, weights, choices, places;
  int64_t tokens;
  int experts, k, groups, kept_groups, group_size;
  float scale;
  ops::Scoring scoring;
  bool renormalizes;
  Teams teams;
};

Kernel<RouterParams> router_kernel();

}  // namespace hotops::simt
