#include <algorithm>
#include <cmath>
#include <span>
#include <variant>

#include "backends/cpu/backend.h"
#include "backends/cpu/rows/per_row.h"
#include "backends/cpu/rows/staging.h"
#include "backends/cpu/sampling/sampler.h"
#include "backends/cpu/workspace.h"
#include "ops/top_k_top_p_sampling_from_logits.h"

namespace hotops::cpu {
namespace {

using Op = ops::TopKTopPSamplingFromLogits;

// A draw's checked settings, and then its result.
struct Job {
  int64_t row, top_k;
  double top_p, temperature, min_p;
  int64_t token;
};

[[noreturn]] void refuse_row(int64_t row, NoToken reason) {
  const char* content = reason == kHoldsNan        ? "NaN"
                        : reason == kHoldsInfinity ? "+inf"
                                                   : "only -inf";
  fail(ErrorKind::kValue, "'logits' holds ", content, " in row ", row,
       ", expected finite logits, with -inf for the tokens that are ruled out");
}

using AnySampler = std::variant<Sampler<float>, Sampler<double>>;

AnySampler make_sampler(const Operand& logits) {
  if (logits.dtype == DType::kFloat64) return Sampler<double>(logits.shape[1]);
  return Sampler<float>(logits.shape[1]);
}

class Sampling {
 public:
  explicit Sampling(const Op::Spec& spec)
      : sampler_(make_sampler(spec.logits)),
        logits_row_(spec.logits, 1, accumulation_dtype(spec.logits.dtype)),
        rows_(spec.logits.shape[0]),
        row_stride_(byte_strides(spec.logits, 2)[0]),
        draws_(spec.out.shape[0]),
        out_stride_(byte_strides(spec.out, 1)[0]),
        out_dtype_(spec.out.dtype),
        is_joint_(spec.filter_apply_order == "joint"),
        top_k_(spec.top_k),
        top_p_(spec.top_p),
        indices_(spec.indices),
        seed_(spec.seed),
        offset_(spec.offset),
        temperature_(spec.temperature),
        min_p_(spec.min_p),
        row_bounds_{spec.indices.name, 0, rows_},
        effort_{draws_ * (100 + 1.5 * spec.logits.shape[1])} {}

  void run(const Op::Args& args) const {
    const std::span jobs(reinterpret_cast<Job*>(snapshot_memory(sizeof(Job), draws_)), draws_);
    for (int64_t i = 0; i < draws_; ++i) {
      jobs[i] = {row_bounds_.checked(indices_.integer(args.indices, i, i), i),
                 top_k_.integer(args.top_k, i),
                 top_p_.real(args.top_p, i),
                 temperature_.real(args.temperature, i, 1),
                 min_p_.real(args.min_p, i),
                 0};
      ops::expect_top_k(jobs[i].top_k);
      ops::expect_probability("top_p", jobs[i].top_p);
      ops::expect_temperature(jobs[i].temperature);
      ops::expect_probability("min_p", jobs[i].min_p);
    }
    std::visit([&](const auto& sampler) { sample(sampler, args, jobs); }, sampler_);
    for (const Job& job : jobs) {
      if (job.token < 0) refuse_row(job.row, static_cast<NoToken>(job.token));
    }
    for (int64_t i = 0; i < draws_; ++i) {
      write_index(static_cast<std::byte*>(args.out) + i * out_stride_, out_dtype_, jobs[i].token);
    }
  }
  bool is_long() const { return effort_.is_long(); }

 private:
  template <class W>
  const W* read_row(const Op::Args& args, int64_t row, std::byte* scratch) const {
    const std::byte* first = static_cast<const std::byte*>(args.logits) + row * row_stride_;
    return static_cast<const W*>(logits_row_.read(first, logits_row_.length(), scratch));
  }

  template <class W>
  void sample(const Sampler<W>& sampler, const Op::Args& args, std::span<Job> jobs) const {
    const int threads = static_cast<int>(lesser(effort_.threads(), draws_));
    const int64_t worker_bytes = logits_row_.scratch_bytes() + sampler.scratch_bytes();
    std::byte* const memory = workspace(worker_bytes, threads);
    for (int64_t row = 0; args.check_nan && row < rows_; ++row) {
      const W* logits = read_row<W>(args, row, memory);
      if (std::any_of(logits, logits + logits_row_.length(), [](W x) { return std::isnan(x); })) {
        ops::refuse_nan(row);
      }
    }
    const bool has_seed = args.seed.data != nullptr || args.seed.number;
    const uint64_t fresh = has_seed ? 0 : ops::fresh_seed();
    const bool place_matters = !has_seed || !(seed_.varies() || offset_.varies());
    parallel_for(draws_, threads, [&](int64_t i, int worker) {
      std::byte* scratch = memory + worker * worker_bytes;
      Job& job = jobs[i];
      const Draw draw{job.top_k,
                      job.top_p,
                      job.temperature,
                      job.min_p,
                      is_joint_,
                      has_seed ? seed_.integer(args.seed, i) : fresh,
                      static_cast<uint64_t>(offset_.integer(args.offset, i)),
                      static_cast<uint64_t>(place_matters ? i : 0)};
      job.token = sampler.draw(read_row<W>(args, job.row, scratch), draw,
                               scratch + logits_row_.scratch_bytes());
    });
  }

  AnySampler sampler_;
  Staging logits_row_;
  int64_t rows_, row_stride_, draws_, out_stride_;
  DType out_dtype_;
  bool is_joint_;
  PerRow top_k_, top_p_, indices_, seed_, offset_, temperature_, min_p_;
  IndexBounds row_bounds_;
  Effort effort_;
};

const Registration<Op, Sampling> registration(backend());

}  // namespace
}  // namespace hotops::cpu
