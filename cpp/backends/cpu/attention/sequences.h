#pragma once

#include "backends/cpu/attention/call.h"

namespace hotops::cpu::attention {

// The sequences of one call. Each length and index that the call will use is read once, into the
// thread's `snapshot_memory`, and the constructor throws unless all are valid.
class Sequences {
 public:
  Sequences(const AttentionPlan& plan, const Arguments& arguments);

  // `number` counts over the outer axes too.
  Sequence operator[](int64_t number) const;

  // A ragged batch may leave query tokens before and after its sequences. They see no key.
  void clear_unclaimed_tokens() const;

 private:
  // Where a sequence lies in the call's tensors.
  struct Extent {
    int64_t first_query, queries, first_key, row;
    Range slots;
    int64_t* pages = nullptr;
  };

  Extent read_cumulative(int64_t number) const;
  Extent read_cached(int64_t number) const;
  void read_pages(const Extent& extent, Range slots) const;

  const AttentionPlan& plan_;
  const Arguments& arguments_;
  Extent* extents_ = nullptr;  // unless the lengths are fixed
};

}  // namespace hotops::cpu::attention
