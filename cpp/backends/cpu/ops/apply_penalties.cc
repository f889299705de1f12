#include "ops/apply_penalties.h"

#include "backends/cpu/backend.h"
#include "backends/cpu/ops/token_lists.h"

namespace hotops::cpu {
namespace {

using Op = ops::ApplyPenalties;

struct Job : TokenList {
  int64_t prompt_length;
  ops::Penalties penalties;
};

class ApplyPenalties {
 public:
  explicit ApplyPenalties(const Op::Spec& spec)
      : lists_(spec),
        prompt_lengths_(spec.prompt_lengths),
        repetition_(spec.repetition_penalty),
        frequency_(spec.frequency_penalty),
        presence_(spec.presence_penalty) {}

  void run(const Op::Args& args) const {
    lists_.run<Job>(
        args, [&](const TokenList& list) { return prepare(args, list); },
        [&](const Job& job, TokenLists::Scratch scratch) { penalize(args.logits, job, scratch); });
  }
  bool is_long() const { return lists_.is_long(); }

 private:
  Job prepare(const Op::Args& args, TokenList list) const {
    const int64_t request = list.request;
    const int64_t prompt_length = lists_.checked_length(
        "prompt_lengths", prompt_lengths_.integer(args.prompt_lengths, request), request);
    const ops::Penalties p{repetition_.real(args.repetition_penalty, request, 1),
                           frequency_.real(args.frequency_penalty, request),
                           presence_.real(args.presence_penalty, request)};
    p.check();
    if (p.repetition == 1 && p.frequency == 0 && p.presence == 0) list.length = 0;
    return {list, prompt_length, p};
  }

  // A mark is 1 more than its token's count in the output, and 0 once that has its edit.
  void penalize(void* logits, const Job& job, TokenLists::Scratch scratch) const {
    const ops::Penalties& p = job.penalties;
    int64_t* const marks = scratch.marks;
    const int64_t first = p.repetition == 1 ? job.prompt_length : 0;
    lists_.each_token(job, first, [=](int64_t token, int64_t) { marks[token] = 1; });
    lists_.each_token(job, job.prompt_length, [=](int64_t token, int64_t) { ++marks[token]; });
    LogitEdit* end = scratch.edits;
    lists_.each_token(job, first, [&](int64_t token, int64_t) {
      const int64_t mark = std::exchange(marks[token], 0);
      *end = {token, mark > 1 ? -((mark - 1) * p.frequency + p.presence) : -0.0};
      end += mark != 0;
    });
    lists_.edit(logits, job, {scratch.edits, end}, p.repetition);
  }

  TokenLists lists_;
  PerRow prompt_lengths_, repetition_, frequency_, presence_;
};

const Registration<Op, ApplyPenalties> registration(backend());

}  // namespace
}  // namespace hotops::cpu
