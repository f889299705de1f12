// Draws as the CPU does, so that both give the same token unless rounding decides.

#include <cfloat>

#include "backends/simt/layout/divisor.h"
#include "backends/simt/sampling/ranked_row.cuh"
#include "ops/random_bits.h"

namespace hotops::simt {
namespace {

// A row's unnormalised probabilities. They are integers, so sums are exact in any order, and a
// point below the total always falls on a token that has weight.
template <class T>
class Distribution {
 public:
  // The scale is neither 0 nor infinite, which would make NaN of -inf or of the peak.
  __device__ Distribution(const RankedRow<T>& row, float peak, float temperature, float min_p,
                          int token_bits)
      : row_(row),
        peak_(peak),
        scale_(fminf(fmaxf(1 / temperature, FLT_MIN), FLT_MAX)),
        floor_(min_p > 0 ? logf(fminf(min_p, 1)) : -INFINITY),
        unit_(static_cast<float>(uint64_t{1} << (62 - token_bits))) {}

  // The share of this thread's span.
  __device__ Share weigh(uint64_t filter) const {
    uint64_t sum = 0;
    row_.each_kept(filter, [&](T logit, int) { sum += weight(logit); });
    return share_of(sum, kSpanThreads);
  }

  // The token in whose share `point` falls. `spans` is what `weigh(filter)` gave.
  __device__ int locate(uint64_t point, uint64_t filter, const Share& spans, int fallback) const {
    struct Place {
      int begin;
      uint64_t point;
    };
    const Place place = announce(spans.holds(point) && threadIdx.x % kSpanThreads == 0,
                                 Place{row_.span_begin(), point - spans.begin}, Place{0, 0});
    const int span_end = row_.span_end(place.begin);
    const int each = (span_end - place.begin + blockDim.x - 1) / blockDim.x;
    const int begin = place.begin + threadIdx.x * each, end = lesser(begin + each, span_end);
    const auto weight_of = [&](int token) {
      const T logit = row_.at(token);
      return row_.keeps(filter, logit, token) ? weight(logit) : 0;
    };
    uint64_t sum = 0;
    for (int token = begin; token < end; ++token) sum += weight_of(token);
    const Share share = share_of(sum);
    int found = end;
    if (share.holds(place.point)) {
      sum = share.begin;
      for (found = begin; found < end; ++found) {
        if ((sum += weight_of(found)) > place.point) break;
      }
    }
    return announce(found < end, found, fallback);
  }

 private:
  __device__ uint64_t weight(T logit) const {
    const float exponent = (to_float(logit) - peak_) * scale_;
    return exponent < floor_ ? 0 : static_cast<uint64_t>(expf(exponent) * unit_);
  }

  RankedRow<T> row_;
  float peak_, scale_, floor_, unit_;
};

__device__ inline int64_t value_of(const PerDraw& argument, int64_t draw) {
  if (argument.data == nullptr) return argument.number;
  const int64_t index = draw * argument.stride;
  if (!is_float(argument.dtype)) return load_index(argument.data, argument.dtype, index);
  return to_fraction(load_float(argument.data, argument.dtype, index));
}

__device__ inline float real_of(const PerDraw& argument, int64_t draw) {
  return argument.data != nullptr && is_float(argument.dtype)
             ? load_float(argument.data, argument.dtype, draw * argument.stride)
             : __uint_as_float(static_cast<uint32_t>(value_of(argument, draw)));
}

struct Settings {
  int64_t row, top_k, top_p, seed, offset;
  float temperature, min_p;
};

// The threads must agree on these to meet at the same barriers, whatever another stream writes.
__device__ inline Settings settings_of(const SamplingParams& p, int64_t draw) {
  const Settings read{p.indices.data != nullptr ? value_of(p.indices, draw) : draw,
                      value_of(p.top_k, draw),
                      value_of(p.top_p, draw),
                      value_of(p.seed, draw),
                      value_of(p.offset, draw),
                      real_of(p.temperature, draw),
                      real_of(p.min_p, draw)};
  return announce(threadIdx.x == 0, read, Settings{});
}

constexpr int kNoToken = -1;

template <class T>
__device__ __forceinline__ int draw_token(const SamplingParams& p, int64_t draw) {
  const Settings settings = settings_of(p, draw);
  if (settings.row < 0 || settings.row >= p.logits.rows) return kNoToken;
  const RankedRow<T> row(p, settings.row);
  const uint64_t first_key = row.first_key();
  if (first_key == 0) return kNoToken;
  const int first = row.token_of(first_key);
  const float peak = to_float(row.logit_of(first_key));
  if (peak == INFINITY) return kNoToken;
  const int64_t top_k = settings.top_k;
  const uint64_t top_p = settings.top_p;
  if (top_k == 1 || top_p == 0 || !(settings.temperature > 0)) return first;

  const bool has_top_k = top_k > 0 && top_k < p.logits.vocabulary;
  uint64_t filter = has_top_k ? row.filter_for_top(top_k, p.digit_bits) : row.unfiltered();
  const Distribution<T> whole(row, peak, settings.temperature, 0, p.token_bits);
  const Distribution<T> distribution(row, peak, settings.temperature, settings.min_p, p.token_bits);
  Share kept = distribution.weigh(filter);
  const bool needs_whole = p.is_joint && (has_top_k || settings.min_p > 0) && top_p != kCertain;
  uint64_t allowed =
      Divisor::high_product(needs_whole ? whole.weigh(row.unfiltered()).total : kept.total, top_p);
  allowed -= allowed >> 52;  // the double nearest to 0.1 must keep one of ten equals, not two

  // Top-p by rejection: a token outside the cut rules out all that rank after it too.
  ops::RandomBits random(settings.seed, settings.offset, p.place_matters ? draw : 0);
  for (;;) {
    const uint64_t point = Divisor::high_product(kept.total, random.next());
    const int token = distribution.locate(point, filter, kept, first);
    if (top_p == kCertain || token == first) return token;
    filter = row.key_of(row.at(token), token) + 1;
    kept = distribution.weigh(filter);
    if (kept.total < allowed) return token;
  }
}

template <class T>
__global__ void __launch_bounds__(kMaxSamplingThreads) sample(const SamplingParams p) {
  for (int64_t draw = blockIdx.x; draw < p.draws; draw += gridDim.x) {
    const int token = draw_token<T>(p, draw);
    if (threadIdx.x == 0) store_index(p.out, p.out_dtype, draw * p.out_stride, token);
  }
}

}  // namespace

Kernel<SamplingParams> sampling_kernel(DType dtype) {
  return visit_device_float(dtype, [](auto type) { return kernel_of(sample<decltype(type)>); });
}

}  // namespace hotops::simt
