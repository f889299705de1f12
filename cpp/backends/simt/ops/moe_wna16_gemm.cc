#include "ops/moe_wna16_gemm.h"

#include <algorithm>

#include "backends/simt/backend.h"
#include "backends/simt/kernels/fill_launch.h"
#include "backends/simt/kernels/scaled.h"

namespace hotops::simt {
namespace {

using P = ListedParams;

P::Stack stack_of(const Operand& tensor) {
  return {Strided::of(tensor), tensor ? tensor.strides[0] : 0};
}

class MoeWna16Gemm {
 public:
  explicit MoeWna16Gemm(const ops::MoeWna16Gemm::Spec& spec)
      : clear_(spec.output, spec.output.dtype), multiply_(listed_product_kernel(), P::kThreads) {
    const int64_t n = spec.output.shape[2], k = spec.input.shape[1];
    const int64_t longest = ops::longest_list(spec), column_tiles = ceil_div(n, P::kColumns);
    const int64_t row_tiles =
        ceil_div(std::clamp<int64_t>(longest, 1, spec.block_size_m), P::kRows);
    params_ = {.input = Strided::of(spec.input),
               .factors = Strided::of(spec.topk_weights),
               .choices = Strided::of(spec.sorted_token_ids),
               .owners = Strided::of(spec.expert_ids),
               .total = Strided::of(spec.num_tokens_post_pad),
               .codes = stack_of(spec.b_qweight),
               .scales = stack_of(spec.b_scales),
               .zeros = stack_of(spec.b_qzeros),
               .out = stack_of(spec.output),
               .count = spec.input.shape[0] * spec.top_k,
               .experts = spec.b_qweight.shape[0],
               .n = n,
               .k = k,
               .longest = longest,
               .block_size = spec.block_size_m,
               .tasks = ceil_div(longest, spec.block_size_m) * row_tiles * column_tiles,
               .top_k = Divisor::of(spec.top_k),
               .group_length = Divisor::of(k > 0 ? k / spec.b_scales.shape[2] : 1),
               .column_tiles = Divisor::of(column_tiles),
               .row_tiles = Divisor::of(row_tiles),
               .bits = static_cast<int>(spec.bit)};
  }

  void run(const ops::MoeWna16Gemm::Args& args) const {
    P p = params_;
    p.input.bind(args.input);
    p.factors.bind(args.topk_weights);
    p.choices.bind(args.sorted_token_ids);
    p.owners.bind(args.expert_ids);
    p.total.bind(args.num_tokens_post_pad);
    p.codes.matrix.bind(args.b_qweight);
    p.scales.matrix.bind(args.b_scales);
    p.zeros.matrix.bind(args.b_qzeros);
    p.out.matrix.bind(args.output);
    clear_.run(args.output, 0, nullptr, args.stream);
    multiply_(p.tasks, args.stream, p);
  }

 private:
  FillLaunch clear_;
  Launch<P> multiply_;
  P params_;
};

const DeviceRegistration<ops::MoeWna16Gemm, MoeWna16Gemm> registration;

}  // namespace
}  // namespace hotops::simt
