#include "backends/simt/product/steps.h"

#include <algorithm>
#include <bit>

#include "backends/simt/launch.h"
#include "backends/simt/layout/axes.h"
#include "backends/simt/product/few_rows_kernel.h"
#include "backends/simt/product/plain_kernel.h"

namespace hotops::simt::product {
namespace {

template <class Params>
class OneLaunch final : public Step {
 public:
  OneLaunch(Launch<Params> launch, int64_t blocks, const Params& params)
      : launch_(launch), blocks_(blocks), params_(params) {}

  void run(const Arguments& given, std::byte*) const override {
    Params params = params_;
    params.a = static_cast<decltype(params.a)>(given.data[kA]);
    params.b = given.data[kB];
    params.c = given.data[kC];
    params.out = static_cast<decltype(params.out)>(given.data[kOut]);
    params.alpha = given.alpha;
    params.beta = given.beta;
    launch_(blocks_, given.stream, params);
  }

 private:
  Launch<Params> launch_;
  int64_t blocks_;
  Params params_;
};

// The power of two in the range that is nearest to `wanted` from below.
int width_within(int64_t wanted, int least, int most) {
  return static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(wanted, least, most)));
}

bool has_aligned_packs(const Problem& problem, Tensor factor, const Axis& across) {
  const int64_t step = across.strides[factor] * size_of(problem.dtypes[factor]);
  return problem.k.strides[factor] == 1 && problem.alignments[factor] == kWidestAlignment &&
         (across.length == 1 || step % kWidestAlignment == 0);
}

}  // namespace

OwnedStep plan_plainly(const Problem& problem) {
  Shape shape;
  PerTensor<Shape> strides;
  const auto add_axis = [&](const Axis& axis) {
    shape.push_back(axis.length);
    for (Tensor tensor : kTensors) strides[tensor].push_back(axis.strides[tensor]);
  };
  std::ranges::for_each(problem.batch, add_axis);
  add_axis(problem.m);
  add_axis(problem.n);

  constexpr int kTermsPerThread = 16;
  PlainParams params{};
  params.a_dtype = problem.dtypes[kA];
  params.b_dtype = problem.dtypes[kB];
  params.c_dtype = problem.dtypes[kC];
  params.out_dtype = problem.dtypes[kOut];
  params.width = width_within(problem.k.length / kTermsPerThread, 1, kPlainThreads);
  params.k = problem.k.length;
  params.a_step = problem.k.strides[kA];
  params.b_step = problem.k.strides[kB];
  params.outputs =
      Axes::row_major(shape, {strides[kA], strides[kB], strides[kC], strides[kOut]}).map<4>();
  const int64_t blocks = ceil_div(params.outputs.count, kPlainThreads / params.width);
  return std::make_unique<OneLaunch<PlainParams>>(Launch(plain_kernel(), kPlainThreads), blocks,
                                                  params);
}

bool has_few_rows(const Problem& problem) {
  constexpr int kMaxRows = 16;
  return problem.dtypes[kB] != problem.dtypes[kA] && problem.batch.empty() &&
         problem.m.length <= kMaxRows && magnitude(problem.k.strides[kB]) <= 1;
}

// A warp reduces most cheaply, so a tile gets more threads only while the device has idle ones.
int few_rows_width(int64_t tiles, int64_t steps) {
  constexpr int kBusyThreadsPerProcessor = 1024;
  const DeviceLimits& limits = device_limits();
  const int64_t wanted = greater(limits.warp, limits.processors * kBusyThreadsPerProcessor / tiles);
  return width_within(lesser(wanted, steps), kTileColumns, kFewRowsThreads);
}

OwnedStep plan_few_rows(const Problem& problem) {
  const auto strides_of = [&](Tensor tensor) {
    return FewRowsParams::Strides{problem.rows(tensor).strides[tensor],
                                  problem.columns(tensor).strides[tensor]};
  };
  FewRowsParams params{};
  params.c_dtype = problem.dtypes[kC];
  params.m = static_cast<int>(problem.m.length);
  params.n = static_cast<int>(problem.n.length);
  params.k = static_cast<int>(problem.k.length);
  params.a_strides = strides_of(kA);
  params.b_strides = strides_of(kB);
  params.c_strides = strides_of(kC);
  params.out_strides = strides_of(kOut);
  if (has_aligned_packs(problem, kA, problem.m) && has_aligned_packs(problem, kB, problem.n)) {
    params.wide_terms = params.k - params.k % kPackTerms;
  }

  const int64_t column_tiles = ceil_div(params.n, kTileColumns);
  params.width = few_rows_width(column_tiles, params.k / kPackTerms);
  const int tile_rows = params.m == 1 ? 1 : params.m <= 4 ? 4 : 8;
  params.row_tiles_log2 = params.m > tile_rows;
  params.blocks = static_cast<int>(ceil_div(column_tiles, kFewRowsThreads / params.width))
                  << params.row_tiles_log2;
  const Launch launch(few_rows_kernel(problem.dtypes[kB], tile_rows), kFewRowsThreads);
  return std::make_unique<OneLaunch<FewRowsParams>>(launch, params.blocks, params);
}

}  // namespace hotops::simt::product
