#include "backends/simt/kernels/router.h"

#include "backends/simt/device/ordering.cuh"
#include "backends/simt/device/team.cuh"
#include "backends/simt/layout/strided.cuh"

namespace hotops::simt {
namespace {

// An expert's score above the complement of its index, so that the greatest is the best.
using Rank = uint64_t;
constexpr Rank kNobody = 0;

struct Better {
  __device__ Rank operator()(Rank a, Rank b) const { return a > b ? a : b; }
};

class Token {
 public:
  __device__ __forceinline__ Token(const RouterParams& p, const Team& team) : p_(p), team_(team) {
    float logits[kHeldExperts];
#pragma unroll
    for (int i = 0; i < kHeldExperts; ++i) {
      logits[i] = held(i) < p.experts ? logit_of(held(i)) : -INFINITY;
    }
    const auto fold = [&](float value, auto term_of, auto combine) {
#pragma unroll
      for (const float logit : logits) value = combine(value, term_of(logit));
      each_unheld([&](int expert) { value = combine(value, term_of(logit_of(expert))); });
      return team.combine<kRouterThreads>(value, combine);
    };
    peak_ = fold(-INFINITY, [](float logit) { return logit; }, Max{});
    total_ = fold(0.0f, [&](float logit) { return expf(logit - peak_); }, Sum{});
#pragma unroll
    for (int i = 0; i < kHeldExperts; ++i) {
      ranks_[i] = held(i) < p.experts ? rank_of(held(i), logits[i]) : kNobody;
    }
  }

  // The whole block calls it together.
  __device__ __forceinline__ Rank best_below(Rank limit) const {
    Rank best = kNobody;
    const auto consider = [&](Rank rank) { best = rank < limit ? Better{}(best, rank) : best; };
#pragma unroll
    for (const Rank rank : ranks_) consider(rank);
    each_unheld([&](int expert) { consider(rank_of(expert, logit_of(expert))); });
    return team_.combine<kRouterThreads>(best, Better{});
  }

  __device__ float logit_of(int expert) const { return load_float(p_.logits, team_.row, expert); }
  __device__ float probability_of(float logit) const { return expf(logit - peak_) / total_; }

 private:
  __device__ int held(int i) const { return team_.lane + i * team_.width; }

  template <class Visit>
  __device__ __forceinline__ void each_unheld(Visit visit) const {
#pragma unroll 1
    for (int expert = held(kHeldExperts); expert < p_.experts; expert += team_.width) visit(expert);
  }

  __device__ Rank rank_of(int expert, float logit) const {
    const float score =
        p_.bias.data ? probability_of(logit) + load_float(p_.bias, 0, expert) : logit;
    const uint32_t level =
        score != score ? 0xfffffffeu : level_of_float(__float_as_uint(score), 0x80000000u);
    return Rank{level} << 32 | ~static_cast<uint32_t>(expert);
  }

  const RouterParams& p_;
  const Team& team_;
  float peak_, total_;
  Rank ranks_[kHeldExperts];
};

__global__ void __launch_bounds__(kRouterThreads) route(const RouterParams p) {
  for (int64_t block = blockIdx.x; block < p.teams.blocks_for(p.tokens); block += gridDim.x) {
    const Team team(p.teams, block, p.tokens);
    const auto* const flags = static_cast<const uint8_t*>(p.is_padding.data);
    const bool is_padding = flags && flags[offset_in(p.is_padding, 0, team.row)] != 0;
    const Token token(p, team);
    Rank rank = ~kNobody;
    float sum = 0;
    for (int j = 0; j < p.k; ++j) {
      rank = token.best_below(rank);
      const auto expert = static_cast<int>(~rank);
      const float weight = token.probability_of(token.logit_of(expert));
      sum += weight;
      if (!team.has_row || (j & (team.width - 1)) != team.lane) continue;
      store_float(p.weights, team.row, j, weight);
      store_index(p.choices, team.row, j, is_padding ? -1 : expert);
      store_index(p.places, team.row, j, j * p.tokens + team.row);
    }
    if (!team.has_row || !p.renormalizes || !(sum > 0)) continue;
    // Each thread reads back what it wrote itself.
    for (int j = team.lane; j < p.k; j += team.width) {
      store_float(p.weights, team.row, j, load_float(p.weights, team.row, j) / sum);
    }
  }
}

}  // namespace

Kernel<RouterParams> router_kernel() { return kernel_of(route); }

}  // namespace hotops::simt
