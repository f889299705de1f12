#include "backends/cpu/sampling/passes.h"

#include "backends/cpu/simd/math.h"
#include "backends/cpu/simd/reductions.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <class W>
W largest_logit(const W* logits, int64_t size) {
  const auto term = [=](int64_t i, auto lanes) { return load(logits + i, lanes); };
  const auto larger_or_nan = [](auto a, auto b) { return (b > a) | (b != b) ? b : a; };
  return reduce(fold(0, size, -kInfinity<W>, term, larger_or_nan), larger_or_nan);
}

template <class W>
int64_t next_above(const W* logits, int64_t begin, int64_t size, W floor) {
  while (begin + kLanes<W> <= size && !any(bits_as<I32>(load(logits + begin) > floor)))
    begin += kLanes<W>;
  while (begin < size && !(logits[begin] > floor)) ++begin;
  return begin;
}

// Sets the weights to `weight_at(offset, lanes)`, and sums them.
template <class W, class WeightAt>
HOTOPS_INLINE double reweigh(const Distribution<W> row, WeightAt weight_at) {
  double total = 0;
  for (int64_t begin = 0; begin < row.size; begin += kSamplingBlock) {
    const int64_t count = lesser(kSamplingBlock, row.size - begin);
    store_each(row.weights + begin, count, [&](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
      return weight_at(begin + i, lanes);
    });
    total += row.block_sums[begin / kSamplingBlock] = sum(row.weights + begin, count);
  }
  return total;
}

template <class W>
double weigh(const Distribution<W>& row, W peak, W scale, W floor) {
  return reweigh(row, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    const Vec<W> exponent = (load(row.logits + i, lanes) - peak) * scale;
    return exponent < floor ? Vec<W>{} : exp_nonpositive(exponent);
  });
}

template <class W>
double keep_before(const Distribution<W>& row, int64_t token) {
  const W cut = row.logits[token];
  return reweigh(row, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    const Vec<W> logit = load(row.logits + i, lanes);
    const auto is_earlier =
        lane_numbers<W>() < static_cast<int>(greater(0, lesser(token - i, kLanes<W>)));
    return (logit > cut) | ((logit == cut) & is_earlier) ? load(row.weights + i, lanes) : Vec<W>{};
  });
}

}  // namespace

template <class W>
SamplingPasses<W> sampling_passes() {
  return {largest_logit<W>, next_above<W>, weigh<W>, keep_before<W>};
}
template SamplingPasses<float> sampling_passes();
template SamplingPasses<double> sampling_passes();

}  // namespace hotops::cpu::HOTOPS_ISA
