#pragma once

#include "backends/cpu/attention/stream.h"

namespace hotops::cpu::HOTOPS_ISA::attending {

// The keys or the values of the groups that a task decodes. Rows that are not dense whole vectors
// are copied before they are read, and so is float8, as float16.
template <class W>
class Source {
 public:
  Source(const ops::HeadStrides& strides, int64_t size, int64_t groups, Scratch& scratch)
      : strides_(strides),
        size_(size),
        is_dense_(strides.element == size_of(strides.dtype)),
        is_float8_(is_float8(strides.dtype)),
        is_in_place_(is_dense_ && !is_float8_ && size % kLanes<W> == 0),
        firsts_(scratch.take<const std::byte*>(groups)),
        copy_(scratch.take<W>(is_in_place_ ? 0 : kStreamKeys * padded(size))),
        copy_offsets_(scratch.take<int64_t>(is_in_place_ ? 0 : kStreamKeys)) {}

  void aim(const std::byte* tensor, Range groups, int64_t groups_per_head) {
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      const int64_t head = groups_per_head == 1 ? group : group / groups_per_head;
      firsts_[group - groups.begin] = tensor + head * strides_.head;
    }
  }

  // Here and below, groups count from the first of the task.
  Lookahead lookahead(Range groups, const int64_t* offsets, int64_t count) const {
    const std::byte* const first = firsts_[groups.begin];
    const int64_t bytes = firsts_[groups.end - 1] - first + size_ * strides_.element;
    return {{first, offsets}, is_dense_ ? count : 0, bytes};
  }

  Tokens read(int64_t group, const int64_t* offsets, int64_t count) const {
    const Tokens tokens{firsts_[group], offsets};
    if (is_in_place_) return tokens;
    if (is_float8_) {
      read_float8(reinterpret_cast<Half*>(copy_), tokens, count, strides_, size_);
    } else {
      Rows<W>::read(copy_, padded(size_), tokens, count, strides_, size_);
    }
    const int64_t row_bytes = padded(size_) * (is_float8_ ? sizeof(Half) : sizeof(W));
    for (int64_t i = 0; i < kStreamKeys; ++i) {
      copy_offsets_[i] = lesser(i, count - 1) * row_bytes;
    }
    return {reinterpret_cast<const std::byte*>(copy_), copy_offsets_};
  }

  // The kernels for what `read` gives.
  const Streams<W>& streams() const {
    if constexpr (std::is_same_v<W, float>) {
      if (is_float8_ || (is_in_place_ && strides_.dtype == DType::kFloat16)) return kStreams<Half>;
      if (is_in_place_ && strides_.dtype == DType::kBFloat16) return kStreams<BFloat16>;
    }
    return kStreams<W>;
  }

 private:
  const ops::HeadStrides& strides_;
  const int64_t size_;
  const bool is_dense_, is_float8_, is_in_place_;
  const std::byte** const firsts_;  // by group
  W* const copy_;
  int64_t* const copy_offsets_;
};

}  // namespace hotops::cpu::HOTOPS_ISA::attending
