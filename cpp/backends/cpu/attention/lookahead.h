#pragma once

#include "backends/cpu/attention/rows.h"

namespace hotops::cpu::HOTOPS_ISA::attending {

// A core reads memory half again as fast in four streams as in one, so decoding takes its keys in
// turn from so many strands of a context. Lists of offsets are padded with valid ones to a multiple
// of this.
constexpr int kStrands = 4;

// Prefetches the rows that are read next, at the pace of the kernel that reads the present ones.
class Lookahead {
 public:
  Lookahead(Tokens rows, int64_t count, int64_t row_bytes)
      : first_(reinterpret_cast<uintptr_t>(rows.first)),
        at_(first_),
        end_(first_ + row_bytes),
        offsets_(rows.offsets),
        last_(rows.offsets + count) {}

  // By so many bytes in each strand.
  HOTOPS_INLINE void advance(int64_t bytes) {
    for (; bytes > 0 && offsets_ < last_; bytes -= kCacheLineBytes) {
      HOTOPS_UNROLL
      for (int i = 0; i < kStrands; ++i) {
        __builtin_prefetch(reinterpret_cast<const void*>(at_ + offsets_[i]));
      }
      at_ += kCacheLineBytes;
      if (at_ < end_) continue;
      at_ = first_;
      offsets_ += kStrands;
    }
  }

  void finish() { advance(INT64_MAX); }

 private:
  uintptr_t first_, at_, end_;
  const int64_t* offsets_;
  const int64_t* last_;
};

}  // namespace hotops::cpu::HOTOPS_ISA::attending
