#include "backends/cpu/linear_attention/kernels.h"

#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/simd/reductions.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

constexpr int kRows = 4;
using Four = VectorOf<float, kRows * sizeof(float)>::Type;

// Within each four lanes: runs of kRun lanes from x and y in turn, from lane kFirst on.
template <int kRun, int kFirst>
struct Interleaved {
  static constexpr int of(int lane, int lanes) {
    const int own = lane % 4;
    return lane - own + kFirst + (kRun == 1 ? own / 2 : own % 2) + own / kRun % 2 * lanes;
  }
};

template <int kFirst>
struct EverySecond {
  static constexpr int of(int lane, int) { return kFirst + 2 * lane; }
};

template <int kRun>
HOTOPS_INLINE F32 add_pairs(F32 x, F32 y) {
  return shuffle<Interleaved<kRun, 0>>(x, y) + shuffle<Interleaved<kRun, 2>>(x, y);
}

template <class V>
HOTOPS_INLINE Four fold_to_four(V v) {
  if constexpr (sizeof(V) == sizeof(Four)) {
    return v;
  } else {
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) HOTOPS_INLINE_LAMBDA {
      return fold_to_four(__builtin_shufflevector(v, v, kLane...) +
                          __builtin_shufflevector(v, v, (sizeof...(kLane) + kLane)...));
    }(std::make_integer_sequence<int, sizeof(V) / sizeof(float) / 2>());
  }
}

HOTOPS_INLINE Four sum_each(const F32 (&sums)[kRows]) {
  return fold_to_four(add_pairs<2>(add_pairs<1>(sums[0], sums[1]), add_pairs<1>(sums[2], sums[3])));
}

// One pass over a panel's rows. It may apply `token`, whose deltas stand in place of its values,
// and may put the next token's deltas in place of that one's.
template <bool kApplies, bool kLooksAhead>
void pass(const DeltaTokens& tokens, int64_t first_row, int64_t token) {
  const int64_t size = tokens.key_size, stride = tokens.row_stride, rows = tokens.rows;
  const int64_t next = token + kApplies;
  const float *const query = tokens.queries + token * size, *const key = tokens.keys + token * size;
  const float* const next_key = tokens.keys + next * size;
  const F32 decay = splat(tokens.decays[token]);
  for (int64_t row = first_row; row < first_row + kDeltaRowStep; row += kRows) {
    float* const state = tokens.state + row * stride;
    float* const values = tokens.values + token * rows + row;
    F32 deltas[kRows], results[kRows] = {}, recalled[kRows] = {};
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) deltas[i] = splat(values[i]);
    for (int64_t column = 0; column < size; column += kLanes<float>) {
      const F32 keys = load(key + column), queries = load(query + column);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        float* const place = state + i * stride + column;
        F32 x = load(place);
        if constexpr (kApplies) {
          x = fma(deltas[i], keys, x * decay);
          results[i] = fma(x, queries, results[i]);
        }
        if constexpr (kLooksAhead) {
          recalled[i] = fma(x, load(next_key + column), recalled[i]);
        } else {
          __builtin_prefetch(place + kDeltaRowStep * stride);
        }
        if constexpr (kApplies) store(place, x);
      }
    }
    if constexpr (kApplies) {
      const Four sums = sum_each(results);
      __builtin_memcpy(values, &sums, sizeof sums);
    }
    if constexpr (kLooksAhead) {
      Four ahead;
      __builtin_memcpy(&ahead, values + kApplies * rows, sizeof ahead);
      ahead = (ahead - sum_each(recalled) * tokens.decays[next]) * tokens.betas[next];
      __builtin_memcpy(values + kApplies * rows, &ahead, sizeof ahead);
    }
  }
}

}  // namespace

void apply_delta_rule(const DeltaTokens& tokens) {
  for (int64_t row = 0; row < tokens.rows; row += kDeltaRowStep) {
    pass<false, true>(tokens, row, 0);
    for (int64_t token = 0; token + 1 < tokens.count; ++token) pass<true, true>(tokens, row, token);
    pass<true, false>(tokens, row, tokens.count - 1);
  }
}

void normalize_head(float* head, int64_t count, float scale) {
  const auto squares = static_cast<float>(sum_over<float>(count, [=](int64_t i, auto lanes) {
    const F32 x = load(head + i, lanes);
    return x * x;
  }));
  const float factor = scale / __builtin_sqrtf(squares + 1e-6f);
  for_each_vector<float>(count, [=](int64_t i, auto lanes) {
    store(head + i, load(head + i, lanes) * factor, lanes);
  });
}

void sum_taps(float* out, const float* const* rows, const float* weights, int64_t weight_stride,
              const float* bias, int64_t width, int64_t count, bool applies_silu) {
  const auto sum_vectors = [=]<int kVectors>(int64_t first, auto lanes) HOTOPS_INLINE_LAMBDA {
    F32 sums[kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) sums[i] = load(bias + first + i * kLanes<float>, lanes);
    for (int64_t tap = 0; tap < width; ++tap) {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) {
        const int64_t at = first + i * kLanes<float>;
        sums[i] = fma(load(rows[tap] + at, lanes), load(weights + tap * weight_stride + at, lanes),
                      sums[i]);
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      store(out + first + i * kLanes<float>, applies_silu ? functions::silu(sums[i]) : sums[i],
            lanes);
    }
  };
  int64_t first = 0;
  for (; first + 4 * kLanes<float> <= count; first += 4 * kLanes<float>) {
    sum_vectors.operator()<4>(first, AllLanes{});
  }
  for (; first < count; first += kLanes<float>) {
    sum_vectors.operator()<1>(first, static_cast<int>(lesser(kLanes<float>, count - first)));
  }
}

void split_four_taps(float* to, int64_t stride, const float* from, int64_t count) {
  constexpr int kStep = kLanes<float>;
  for (int64_t i = 0; i < count; i += kStep, from += 4 * kStep) {
    const F32 a = load(from), b = load(from + kStep);
    const F32 c = load(from + 2 * kStep), d = load(from + 3 * kStep);
    const F32 even[] = {shuffle<EverySecond<0>>(a, b), shuffle<EverySecond<0>>(c, d)};
    const F32 odd[] = {shuffle<EverySecond<1>>(a, b), shuffle<EverySecond<1>>(c, d)};
    store(to + i, shuffle<EverySecond<0>>(even[0], even[1]));
    store(to + stride + i, shuffle<EverySecond<0>>(odd[0], odd[1]));
    store(to + 2 * stride + i, shuffle<EverySecond<1>>(even[0], even[1]));
    store(to + 3 * stride + i, shuffle<EverySecond<1>>(odd[0], odd[1]));
  }
}

}  // namespace hotops::cpu::HOTOPS_ISA
