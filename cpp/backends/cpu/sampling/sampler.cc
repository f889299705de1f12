#include "backends/cpu/sampling/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/arithmetic.h"
#include "ops/random_bits.h"

namespace hotops::cpu {
namespace {

// The item in whose share `target` falls, leaving in `target` how far into it. Rounding may carry
// the target past the end, but never onto an item without weight.
template <class T>
int64_t locate(const T* weights, int64_t count, double& target) {
  int64_t found = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (weights[i] == 0) continue;
    found = i;
    if (target < weights[i]) break;
    target -= weights[i];
  }
  return found;
}

template <class W>
int64_t pick(const Distribution<W>& row, double target) {
  const int64_t begin =
      kSamplingBlock * locate(row.block_sums, ceil_div(row.size, kSamplingBlock), target);
  return begin + locate(row.weights + begin, lesser(kSamplingBlock, row.size - begin), target);
}

}  // namespace

// Block sums, then room for the candidates of top-k, which the weights later reuse.
template <class W>
int64_t Sampler<W>::scratch_bytes() const {
  return round_up(8 * ceil_div(vocabulary_, kSamplingBlock), 64) +
         round_up(sizeof(Candidate) * vocabulary_, 64);
}

// Counts from 0. Gives -1 if no token above -inf has that rank.
template <class W>
int64_t Sampler<W>::token_at_rank(const W* logits, int64_t rank, Candidate* candidates) const {
  const int64_t room = lesser(vocabulary_, 2 * rank + 32);
  int64_t count = 0;
  const auto select = [&] {
    std::nth_element(candidates, candidates + rank, candidates + count,
                     [](Candidate a, Candidate b) {
                       return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
                     });
    count = rank + 1;
    return candidates[rank];
  };
  W floor = -std::numeric_limits<W>::infinity();
  for (int64_t token = 0;
       (token = passes_.next_above(logits, token, vocabulary_, floor)) < vocabulary_; ++token) {
    // A selection leaves its array unless the order is strict and stays the same.
    W logit;
    __atomic_load(logits + token, &logit, __ATOMIC_RELAXED);
    if (std::isnan(logit)) continue;
    candidates[count++] = {logit, token};
    if (count == room) floor = select().logit;
  }
  return count > rank ? select().token : -1;
}

template <class W>
int64_t Sampler<W>::draw(const W* logits, const Draw& draw, std::byte* scratch) const {
  using Limits = std::numeric_limits<W>;
  const W peak = passes_.largest(logits, vocabulary_);
  if (std::isnan(peak)) return kHoldsNan;
  if (std::isinf(peak)) return peak > 0 ? kHoldsInfinity : kAllRuledOut;
  if (draw.top_k == 1 || draw.temperature == 0) {
    // By vectors, past those that cannot be the peak.
    const W near = peak - std::max(std::abs(peak) / 1024, Limits::min());
    const int64_t start = lesser(passes_.next_above(logits, 0, vocabulary_, near), vocabulary_ - 1);
    return std::find(logits + start, logits + vocabulary_ - 1, peak) - logits;
  }

  std::byte* const shared = scratch + round_up(8 * ceil_div(vocabulary_, kSamplingBlock), 64);
  const int64_t first_cut =
      draw.top_k > 0 && draw.top_k < vocabulary_
          ? token_at_rank(logits, draw.top_k, reinterpret_cast<Candidate*>(shared))
          : -1;
  const Distribution<W> row{logits, reinterpret_cast<W*>(shared),
                            reinterpret_cast<double*>(scratch), vocabulary_};
  // Neither 0 nor infinite, which would make NaN of -inf or of the peak.
  const auto scale =
      static_cast<W>(std::clamp<double>(1 / draw.temperature, Limits::min(), Limits::max()));
  const W floor = draw.min_p > 0 ? static_cast<W>(std::log(draw.min_p)) : -Limits::infinity();
  const bool is_weighed_apart = draw.is_joint && draw.min_p > 0;
  double whole = is_weighed_apart ? passes_.weigh(row, peak, scale, -Limits::infinity()) : 0;
  double kept = passes_.weigh(row, peak, scale, floor);
  if (!is_weighed_apart) whole = kept;
  if (first_cut >= 0) kept = passes_.keep_before(row, first_cut);
  const double allowed = draw.top_p * (draw.is_joint ? whole : kept);

  // Top-p by rejection: a token outside the cut rules out all that rank after it too, and the first
  // one inside is a fair draw from those inside.
  for (ops::RandomBits random(draw.seed, draw.offset, draw.place);;) {
    const int64_t token = pick(row, static_cast<double>(random.next()) * 0x1p-64 * kept);
    if (draw.top_p >= 1) return token;
    kept = passes_.keep_before(row, token);
    if (kept == 0 || !(kept >= allowed)) return token;
  }
}

template class Sampler<float>;
template class Sampler<double>;

}  // namespace hotops::cpu
