#include "ops/top_k_top_p_sampling_from_logits.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "backends/device/workspace.h"
#include "backends/simt/backend.h"
#include "backends/simt/sampling/per_draw.h"
#include "ops/views.h"

namespace hotops::simt {
namespace {

using Op = ops::TopKTopPSamplingFromLogits;
using Meaning = PerDrawSource::Meaning;

int threads_for(int64_t vocabulary) {
  if (vocabulary > kMaxVocabulary) {
    fail(ErrorKind::kNotImplemented, "'logits' has ", vocabulary, " tokens, expected at most ",
         kMaxVocabulary, " on the ", vendor().name, " back end");
  }
  constexpr int kTokensPerThread = 32;
  const DeviceLimits& limits = device_limits();
  const int64_t wanted = std::bit_ceil<uint64_t>(ceil_div(vocabulary, kTokensPerThread));
  return std::clamp<int64_t>(wanted, limits.warp, lesser(limits.max_threads, kMaxSamplingThreads));
}

SamplingParams describe(const Op::Spec& spec, int threads) {
  const Operand& logits = spec.logits;
  const auto vocabulary = static_cast<int>(logits.shape[1]);
  SamplingParams p{};
  p.logits = {nullptr, logits.shape[0], logits.strides[0], logits.strides[1], vocabulary};
  p.indices = {nullptr, ops::stride_from_end(spec.indices, -1), 0, spec.indices.dtype};
  p.draws = spec.out.shape[0];
  p.out_stride = spec.out.strides[0];
  p.span = round_up(ceil_div(vocabulary, threads / kSpanThreads),
                    kSpanThreads * kPackBytes / size_of(logits.dtype));
  p.token_bits = std::bit_width<unsigned>(vocabulary - 1);
  p.digit_bits = std::countr_zero<unsigned>(threads);
  p.out_dtype = spec.out.dtype;
  p.is_joint = spec.filter_apply_order == "joint";
  return p;
}

class Sampling {
 public:
  explicit Sampling(const Op::Spec& spec) : Sampling(spec, threads_for(spec.logits.shape[1])) {}

  void run(const Op::Args& args) const {
    SamplingParams p = params_;
    p.logits.data = args.logits;
    p.indices.data = args.indices;
    p.out = args.out;
    const bool has_seed = args.seed.data != nullptr || args.seed.number;
    if (!has_seed && is_capturing(args.stream)) ops::expect_seed_for_graph(args);
    if (args.check_nan) expect_no_nan(p.logits, args.stream);
    const Workspace workspace(top_k_.workspace_bytes() + top_p_.workspace_bytes() +
                                  seed_.workspace_bytes() + offset_.workspace_bytes() +
                                  temperature_.workspace_bytes() + min_p_.workspace_bytes(),
                              args.stream);
    std::byte* unused = workspace.data();
    p.top_k = top_k_.bind(args.top_k, unused, args.stream);
    p.top_p = top_p_.bind(args.top_p, unused, args.stream);
    p.seed = seed_.bind(args.seed, unused, args.stream);
    p.offset = offset_.bind(args.offset, unused, args.stream);
    p.temperature = temperature_.bind(args.temperature, unused, args.stream);
    p.min_p = min_p_.bind(args.min_p, unused, args.stream);
    if (!has_seed) p.seed.number = static_cast<int64_t>(ops::fresh_seed());
    p.place_matters = !has_seed || !(seed_.varies() || offset_.varies());
    sample_(p.draws, args.stream, p);
  }

  // `check_nan` waits, and is not part of the plan.
  bool is_long() const { return true; }

 private:
  Sampling(const Op::Spec& spec, int threads)
      : params_(describe(spec, threads)),
        dtype_(spec.logits.dtype),
        top_k_(spec.top_k, params_.draws, Meaning::kTopK),
        top_p_(spec.top_p, params_.draws, Meaning::kTopP),
        seed_(spec.seed, params_.draws, Meaning::kCounter),
        offset_(spec.offset, params_.draws, Meaning::kCounter),
        temperature_(spec.temperature, params_.draws, Meaning::kTemperature),
        min_p_(spec.min_p, params_.draws, Meaning::kMinP),
        sample_(sampling_kernel(dtype_), threads),
        search_for_nan_(nan_search_kernel(), threads) {}

  void expect_no_nan(const Logits& logits, void* stream) const {
    if (is_capturing(stream)) {
      fail(ErrorKind::kValue, "'check_nan' is True, expected False while the stream is capturing");
    }
    if (logits.rows == 0) return;
    const Workspace workspace(logits.rows, stream);
    std::vector<uint8_t> marks(logits.rows);
    search_for_nan_(logits.rows, stream,
                    {logits, reinterpret_cast<uint8_t*>(workspace.data()), dtype_});
    copy_bytes(marks.data(), workspace.data(), logits.rows, Direction::kToHost, stream);
    wait_for(stream);
    if (const auto marked = std::ranges::find(marks, 1); marked != marks.end()) {
      ops::refuse_nan(marked - marks.begin());
    }
  }

  SamplingParams params_;
  DType dtype_;
  PerDrawSource top_k_, top_p_, seed_, offset_, temperature_, min_p_;
  Launch<SamplingParams> sample_;
  Launch<NanSearchParams> search_for_nan_;
};

const DeviceRegistration<Op, Sampling> registration;

}  // namespace
}  // namespace hotops::simt
