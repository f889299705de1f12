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

__device__ inline Rank rank_of(int index, float merit) {
  const uint32_t level =
      merit != merit ? 0xfffffffeu : level_of_float(__float_as_uint(merit), 0x80000000u);
  return Rank{level} << 32 | ~static_cast<uint32_t>(index);
}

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
    if (p.scoring == ops::Scoring::kSoftmax) {
      peak_ = fold(-INFINITY, [](float logit) { return logit; }, Max{});
      total_ = fold(0.0f, [&](float logit) { return expf(logit - peak_); }, Sum{});
    }
    if (p.kept_groups < p.groups) choose_groups();
#pragma unroll
    for (int i = 0; i < kHeldExperts; ++i) {
      ranks_[i] = held(i) < p.experts ? expert_rank(held(i), logits[i]) : kNobody;
    }
  }

  // The whole block calls it together.
  __device__ __forceinline__ Rank best_below(Rank limit) const {
    Rank best = kNobody;
    const auto consider = [&](Rank rank) { best = rank < limit ? Better{}(best, rank) : best; };
#pragma unroll
    for (const Rank rank : ranks_) consider(rank);
    each_unheld([&](int expert) { consider(expert_rank(expert, logit_of(expert))); });
    return team_.combine<kRouterThreads>(best, Better{});
  }

  __device__ float logit_of(int expert) const { return load_float(p_.logits, team_.row, expert); }
  __device__ float score_of(float logit) const {
    if (p_.scoring == ops::Scoring::kSoftmax) return expf(logit - peak_) / total_;
    return p_.scoring == ops::Scoring::kSigmoid ? 1 / (1 + expf(-logit)) : logit;
  }

 private:
  __device__ int held(int i) const { return team_.lane + i * team_.width; }

  template <class Visit>
  __device__ __forceinline__ void each_unheld(Visit visit) const {
#pragma unroll 1
    for (int expert = held(kHeldExperts); expert < p_.experts; expert += team_.width) visit(expert);
  }

  __device__ float merit_of(int expert, float logit) const {
    return p_.bias.data ? score_of(logit) + load_float(p_.bias, 0, expert) : logit;
  }

  __device__ Rank expert_rank(int expert, float logit) const {
    if (left_out_ != 0 && (left_out_ >> expert / p_.group_size & 1) != 0) return kNobody;
    return rank_of(expert, merit_of(expert, logit));
  }

  __device__ __forceinline__ void choose_groups() {
    Rank own = kNobody;
    if (team_.lane < p_.groups) {
      float first = -INFINITY, second = -INFINITY;
      bool has_nan = false;
#pragma unroll 4
      for (int i = 0; i < p_.group_size; ++i) {
        const int expert = team_.lane * p_.group_size + i;
        const float merit = merit_of(expert, logit_of(expert));
        has_nan = has_nan || merit != merit;
        second = fmaxf(second, fminf(first, merit));
        first = fmaxf(first, merit);
      }
      own = rank_of(team_.lane, has_nan ? NAN : first + second);
    }
    left_out_ = ~0u;
    for (int j = 0; j < p_.kept_groups; ++j) {
      const Rank best = team_.combine<kRouterThreads>(own, Better{});
      left_out_ &= ~(1u << static_cast<uint32_t>(~best));
      if (own == best) own = kNobody;
    }
  }

  const RouterParams& p_;
  const Team& team_;
  float peak_ = 0, total_ = 1;
  uint32_t left_out_ = 0;  // a bit for each group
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
      // Nobody is left only if another stream changes the logits meanwhile.
      const int expert = rank == kNobody ? 0 : static_cast<int>(~rank);
      const float weight = token.score_of(token.logit_of(expert));
      sum += weight;
      if (!team.has_row || (j & (team.width - 1)) != team.lane) continue;
      store_float(p.weights, team.row, j, weight);
      store_index(p.choices, team.row, j, is_padding ? -1 : expert);
      if (p.places.data) store_index(p.places, team.row, j, j * p.tokens + team.row);
    }
    if (!team.has_row || (!p.renormalizes && p.scale == 1)) continue;
    const float divisor = p.renormalizes && sum != 0 ? sum : 1;
    // Each thread reads back what it wrote itself.
    for (int j = team.lane; j < p.k; j += team.width) {
      store_float(p.weights, team.row, j, load_float(p.weights, team.row, j) / divisor * p.scale);
    }
  }
}

}  // namespace

Kernel<RouterParams> router_kernel() { return kernel_of(route); }

}  // namespace hotops::simt
