#pragma once

// Decoding reads a tile head by head, which jumps about in memory. Caches fill twice as fast in the
// order of addresses, so its kernels prefetch the next tile in that order, at their own pace.

#include "backends/cpu/attention/rows.h"

namespace hotops::cpu::HOTOPS_ISA::attending {

struct Run {
  uintptr_t begin, end;
};

class Lookahead {
 public:
  Lookahead(const Run* begin, const Run* end) : next_(begin), last_(end) {}

  // A prefetch never faults, so this may pass the end of a run.
  template <int kBytes>
  HOTOPS_INLINE void advance() {
    if (at_ >= end_) {
      if (next_ == last_) return;
      at_ = next_->begin & -uintptr_t{kCacheLineBytes};
      end_ = next_->end;
      ++next_;
    }
    HOTOPS_UNROLL
    for (int i = 0; i < kBytes; i += kCacheLineBytes) {
      __builtin_prefetch(reinterpret_cast<const void*>(at_ + i));
    }
    at_ += kBytes;
  }

  void finish() {
    while (at_ < end_ || next_ != last_) advance<2 * kCacheLineBytes>();
  }

 private:
  uintptr_t at_ = 0, end_ = 0;
  const Run* next_;
  const Run* last_;
};

// Lists the dense rows of some heads of some tokens that share a page, as few runs as it can.
// Returns the end of the list.
inline Run* list_runs(Run* runs, const std::byte* first, const ops::HeadStrides& strides,
                      int64_t tokens, int64_t heads, int64_t row_bytes) {
  struct Axis {
    int64_t length, stride;
  };
  const Axis by_token{tokens, strides.token}, by_head{heads, strides.head};
  const bool heads_are_inner = heads > 1 && magnitude(strides.head) < magnitude(strides.token);
  Axis inner = heads_are_inner ? by_head : by_token, outer = heads_are_inner ? by_token : by_head;
  int64_t bytes = row_bytes;
  if (inner.stride == bytes) {
    bytes *= inner.length;
    inner.length = 1;
    if (outer.stride == bytes) {
      bytes *= outer.length;
      outer.length = 1;
    }
  }
  for (int64_t i = 0; i < outer.length; ++i) {
    for (int64_t j = 0; j < inner.length; ++j) {
      const auto begin = reinterpret_cast<uintptr_t>(first + i * outer.stride + j * inner.stride);
      *runs++ = {begin, begin + bytes};
    }
  }
  return runs;
}

}  // namespace hotops::cpu::HOTOPS_ISA::attending
