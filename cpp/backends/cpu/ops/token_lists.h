#pragma once

#include <span>

#include "backends/cpu/kernels/logit_edits.h"
#include "backends/cpu/rows/per_row.h"
#include "backends/cpu/workspace.h"

namespace hotops::cpu {

// A row of logits, and the checked part of `token_ids` that concerns it.
struct TokenList {
  int64_t row, request, length;
  const void* tokens;
};

// What `apply_penalties` and `apply_logit_bias` share. A row costs as much as its list is long,
// whatever the vocabulary.
class TokenLists {
 public:
  // A worker's memory: room for a list's edits, and an uninitialised word for each token.
  struct Scratch {
    LogitEdit* edits;
    int64_t* marks;
  };

  explicit TokenLists(const auto& spec)
      : rows_(spec.logits.shape[0]),
        vocabulary_(spec.logits.shape[1]),
        capacity_(spec.token_ids.shape[1]),
        row_stride_(byte_strides(spec.logits, 2)[0]),
        stride_(spec.logits.strides[1]),
        editor_(HOTOPS_FOR_ACTIVE_ISA(logit_editor)(spec.logits.dtype)),
        tokens_(spec.token_ids),
        lengths_(spec.lengths),
        indices_(spec.indices),
        requests_{spec.indices.name, -1, spec.token_ids.shape[0]} {}

  int64_t vocabulary() const { return vocabulary_; }
  int64_t capacity() const { return capacity_; }
  bool is_long() const { return Effort{kTokenNanoseconds * rows_ * capacity_}.is_long(); }

  int64_t checked_length(const char* name, int64_t length, int64_t request) const {
    if (length >= 0 && length <= capacity_) return length;
    fail(ErrorKind::kValue, ArgumentName{name}, " holds ", length, " as its element ", request,
         ", expected 0 to ", capacity_, ", the width of 'token_ids'");
  }

  int64_t token(const TokenList& list, int64_t place) const {
    return tokens_.integer(list.tokens, place);
  }

  // Calls `visit(token, place)` for those of the list's tokens from `begin` on that have a logit.
  void each_token(const TokenList& list, int64_t begin, auto visit) const {
    for (int64_t place = begin; place < list.length; ++place) {
      if (const int64_t id = token(list, place); id >= 0 && id < vocabulary_) visit(id, place);
    }
  }

  // First `prepare(list)` checks each row that has a request, and gives a Job, which is a TokenList
  // and more. Then `work(job, scratch)` edits those whose lists are not empty, and must not throw.
  template <class Job>
  void run(const auto& args, auto prepare, auto work) const {
    Job* const jobs = reinterpret_cast<Job*>(snapshot_memory(sizeof(Job), rows_));
    int64_t count = 0, longest = 0;
    Effort effort;
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t request = requests_.checked(indices_.integer(args.indices, row, row), row);
      if (request < 0) continue;
      const int64_t length =
          checked_length("lengths", lengths_.integer(args.lengths, request, capacity_), request);
      const Job& job = jobs[count] =
          prepare(TokenList{row, request, length, tokens_.vector(args.token_ids, request)});
      count += job.length > 0;
      longest = greater(longest, job.length);
      effort.nanoseconds += kTokenNanoseconds * job.length;
    }
    if (count == 0) return;
    const int threads = static_cast<int>(lesser(effort.threads(), count));
    const int64_t edit_bytes = longest * sizeof(LogitEdit);
    const int64_t worker_bytes = round_up(edit_bytes + vocabulary_ * sizeof(int64_t), 64);
    std::byte* const memory = workspace(worker_bytes, threads);
    parallel_for(count, threads, [&](int64_t i, int worker) {
      std::byte* const own = memory + worker * worker_bytes;
      work(jobs[i], Scratch{reinterpret_cast<LogitEdit*>(own),
                            reinterpret_cast<int64_t*>(own + edit_bytes)});
    });
  }

  void edit(void* logits, const TokenList& list, std::span<const LogitEdit> edits,
            double penalty = 1) const {
    editor_(static_cast<std::byte*>(logits) + list.row * row_stride_, stride_, edits.data(),
            edits.size(), penalty);
  }

 private:
  static constexpr double kTokenNanoseconds = 8;

  int64_t rows_, vocabulary_, capacity_, row_stride_, stride_;
  LogitEditor editor_;
  PerRow tokens_, lengths_, indices_;
  IndexBounds requests_;
};

}  // namespace hotops::cpu
