#include "backends/simt/kernels/weighted_sum.h"

#include "backends/simt/layout/strided.cuh"
#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

// So many terms are loaded at once.
constexpr int kBatch = 4;

template <class T, int kItems>
__device__ __forceinline__ void sum_unit(const WeightedSumParams& p, int64_t token,
                                         int64_t column) {
  using Unit = Pack<T, kItems>;
  const T* const input = static_cast<const T*>(p.input.data) + token * p.token_stride;
  float sums[kItems] = {};
  for (int64_t first = 0; first < p.terms; first += kBatch) {
    int64_t rows[kBatch];
    float weights[kBatch];
    Unit units[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int64_t term = first + i;
      const bool is_listed = term < p.terms && p.rows.data != nullptr;
      rows[i] = is_listed ? load_index(p.rows, token, term) : term < p.terms ? term : -1;
      weights[i] = is_listed ? load_float(p.weights, token, term) : 1;
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (rows[i] >= 0 && rows[i] < p.input_rows) {
        units[i] = Unit::load(input + offset_in(p.input, rows[i], column));
      } else {
        weights[i] = rows[i] == -1 ? 0 : NAN;
      }
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
#pragma unroll
      for (int item = 0; item < kItems; ++item) {
        sums[item] = fmaf(to_float(units[i].items[item]), weights[i], sums[item]);
      }
    }
  }
  Unit result;
#pragma unroll
  for (int item = 0; item < kItems; ++item) result.items[item] = from_float<T>(sums[item]);
  result.store(static_cast<T*>(p.out.data) + offset_in(p.out, token, column));
}

template <class T>
__global__ void __launch_bounds__(kUnitThreads) sum_rows(const WeightedSumParams p) {
  constexpr int kItems = kPackBytes / sizeof(T);
  for_each_block(ceil_div(p.units, kUnitThreads), [&](int64_t block) {
    const int64_t unit = block * kUnitThreads + threadIdx.x;
    if (unit >= p.units) return;
    const int64_t token = p.units_per_token.quotient(unit);
    const int64_t place = unit - token * p.units_per_token.value;
    if (p.is_packed) {
      sum_unit<T, kItems>(p, token, place * kItems);
    } else {
      sum_unit<T, 1>(p, token, place);
    }
  });
}

}  // namespace

Kernel<WeightedSumParams> weighted_sum_kernel(DType dtype) {
  return visit_device_float(dtype, [](auto type) { return kernel_of(sum_rows<decltype(type)>); });
}

}  // namespace hotops::simt
