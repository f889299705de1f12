#pragma once

#include "backends/cpu/attention/stream.h"

namespace hotops::cpu::HOTOPS_ISA::attending {

// The keys or the values of the groups that a task decodes. Rows that are not dense whole vectors
// are copied before they are read.
template <class W>
class Source {
 public:
  Source(const ops::HeadStrides& strides, int64_t size, int64_t groups, Scratch& scratch)
      : strides_(strides),
        size_(size),
        is_dense_(strides.element == size_of(strides.dtype)),
        is_in_place_(is_dense_ && size % kLanes<W> == 0),
        firsts_(scratch.take<const std::byte*>(groups)),
        runs_(scratch.take<Run>(groups * kStreamKeys)),
        runs_end_(runs_),
        copy_(scratch.take<W>(is_in_place_ ? 0 : kStreamKeys * padded(size))),
        copy_offsets_(scratch.take<int64_t>(is_in_place_ ? 0 : kStreamKeys)) {}

  void aim(const std::byte* tensor, Range groups, int64_t groups_per_head) {
    const int64_t first_head = groups.begin / groups_per_head;
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      const int64_t head = groups_per_head == 1 ? group : group / groups_per_head;
      firsts_[group - groups.begin] = tensor + head * strides_.head;
      heads_ = head - first_head + 1;
    }
  }

  // Adds some tokens of one page to the next `lookahead`.
  void expect(int64_t offset, int64_t tokens) {
    if (!is_dense_) return;
    runs_end_ = list_runs(runs_end_, firsts_[0] + offset, strides_, tokens, heads_,
                          size_ * strides_.element);
  }

  // Valid until the next `expect`.
  Lookahead lookahead() {
    const Lookahead expected(runs_, runs_end_);
    runs_end_ = runs_;
    return expected;
  }

  // `group` counts from the first of the task.
  Tokens read(int64_t group, const int64_t* offsets, int64_t count) const {
    const Tokens tokens{firsts_[group], offsets};
    if (is_in_place_) return tokens;
    Rows<W>::read(copy_, padded(size_), tokens, count, strides_, size_);
    for (int64_t i = 0; i < kStreamKeys; ++i) {
      copy_offsets_[i] = lesser(i, count - 1) * padded(size_) * sizeof(W);
    }
    return {reinterpret_cast<const std::byte*>(copy_), copy_offsets_};
  }

  // The kernels for what `read` gives.
  const Streams<W>& streams() const {
    if constexpr (std::is_same_v<W, float>) {
      if (is_in_place_ && strides_.dtype == DType::kFloat16) return kStreams<Half>;
      if (is_in_place_ && strides_.dtype == DType::kBFloat16) return kStreams<BFloat16>;
    }
    return kStreams<W>;
  }

 private:
  const ops::HeadStrides& strides_;
  const int64_t size_;
  const bool is_dense_, is_in_place_;
  int64_t heads_ = 0;
  const std::byte** const firsts_;  // by group
  Run* const runs_;
  Run* runs_end_;
  W* const copy_;
  int64_t* const copy_offsets_;
};

}  // namespace hotops::cpu::HOTOPS_ISA::attending
