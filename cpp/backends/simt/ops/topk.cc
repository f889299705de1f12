#include "backends/simt/kernels/topk.h"

#include <algorithm>
#include <bit>

#include "backends/device/workspace.h"
#include "backends/simt/backend.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/axes.h"
#include "ops/checks.h"
#include "ops/infinity_bits.h"
#include "ops/views.h"
#include "schemas/topk.h"

namespace hotops::simt {
namespace {

int threads_for(int64_t length, int64_t listed) {
  if (length > INT32_MAX) {
    fail(ErrorKind::kNotImplemented, "'input' has an axis of length ", length,
         ", expected less than 2**31 on the ", vendor().name, " back end");
  }
  constexpr int kElementsPerThread = 32;
  const DeviceLimits& limits = device_limits();
  const int64_t wanted = std::bit_ceil<uint64_t>(greater(length / kElementsPerThread, listed / 2));
  return std::clamp<int64_t>(wanted, limits.warp, lesser(limits.max_threads, kMaxTopkThreads));
}

class Topk {
 public:
  explicit Topk(const ops::Topk::Spec& spec) {
    constexpr int kLongestSortedWhole = 256, kThreadsPerProcessor = 2048;
    const int axis = ops::normalize_axis("dim", spec.dim, spec.input);
    const Operand input = ops::with_axis_last(spec.input, axis);
    const Operand values = ops::with_axis_last(spec.values, axis);
    const Operand indices = ops::with_axis_last(spec.indices, axis);
    TopkParams& p = params_;
    p.input_stride = input.strides[-1];
    p.values_stride = values.strides[-1];
    p.indices_stride = indices.strides[-1];
    p.length = input.shape[-1];
    p.k = spec.k;
    p.listed = p.length <= kLongestSortedWhole ? p.length : p.k;
    p.sign_bit = has_sign(input.dtype) ? uint64_t{1} << (8 * size_of(input.dtype) - 1) : 0;
    p.infinity_bits = ops::infinity_bits(input.dtype);
    p.indices_dtype = indices.dtype;
    p.wants_largest = spec.largest;
    p.rows = Axes::in_memory_order(input.shape.first(input.rank() - 1),
                                   {input.strides, values.strides, indices.strides})
                 .map<3>();
    const int threads = threads_for(p.length, p.listed);
    p.place_bits = std::bit_width<uint64_t>(p.length);
    p.digit_bits = std::countr_zero<unsigned>(threads);
    launch_ = {topk_kernel(input.dtype), threads};
    // Each block has a list, so there are no more than can run at once.
    const int64_t resident = device_limits().processors * (kThreadsPerProcessor / threads);
    blocks_ = lesser(p.rows.count, resident);
  }

  void run(const ops::Topk::Args& args) const {
    TopkParams p = params_;
    const Workspace workspace(blocks_ * p.listed * sizeof(TopkKey), args.stream);
    p.input = args.input;
    p.values = args.values;
    p.indices = args.indices;
    p.lists = reinterpret_cast<TopkKey*>(workspace.data());
    launch_(blocks_, args.stream, p);
  }

 private:
  TopkParams params_{};
  int64_t blocks_;
  Launch<TopkParams> launch_;
};

const DeviceRegistration<ops::Topk, Topk> registration;

}  // namespace
}  // namespace hotops::simt
