#include "backends/cpu/linear_attention/batch.h"

#include <algorithm>

#include "backends/cpu/workspace.h"

namespace hotops::cpu {

int64_t StatefulBatch::start(const void* cu_seqlens, int64_t place, int64_t least) const {
  const int64_t token = starts_.integer(cu_seqlens, place);
  if (token < 0 || token > tokens_) {
    fail(ErrorKind::kIndex, "'cu_seqlens' has ", token, " at index ", place, ", expected 0 to ",
         tokens_);
  }
  if (token < least) {
    fail(ErrorKind::kValue, "'cu_seqlens' has ", token, " at index ", place,
         ", expected at least the ", least, " before it");
  }
  return token;
}

StatefulBatch::Sequences StatefulBatch::read(const void* cu_seqlens, const void* state_indices,
                                             const void* has_initial_state) const {
  auto* const sequences =
      reinterpret_cast<Sequence*>(snapshot_memory(sizeof(Sequence) + sizeof(int64_t), size_));
  auto* const slots = reinterpret_cast<int64_t*>(sequences + size_);
  const auto* const flags = static_cast<const uint8_t*>(has_initial_state);
  const IndexBounds bounds{{"state_indices"}, INT64_MIN, slots_};
  size_t count = 0;
  int64_t end = start(cu_seqlens, 0, 0);
  for (int64_t number = 0; number < size_; ++number) {
    const int64_t begin = end;
    end = start(cu_seqlens, number + 1, begin);
    if (end == begin) continue;
    const int64_t slot = bounds.checked(indices_.integer(state_indices, number, number), number);
    if (slot < 0) continue;
    slots[count] = slot;
    sequences[count++] = {begin, end, slot, !flags || flags[number * flag_stride_] != 0};
  }
  std::sort(slots, slots + count);
  if (const int64_t* twice = std::adjacent_find(slots, slots + count); twice != slots + count) {
    fail(ErrorKind::kValue, "'state_indices' holds ", *twice,
         " twice, expected a slot of its own for each sequence that has tokens");
  }
  return {sequences, count};
}

}  // namespace hotops::cpu
