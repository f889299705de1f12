#pragma once

// From scaled dot products to weights.

#include "backends/simt/attention/task.cuh"
#include "backends/simt/device/words.cuh"

namespace hotops::simt::attention {

// The score of a key that the query does not see.
constexpr float kHidden = -__builtin_huge_valf();

// What to subtract from scores so that their exponentials are at most 1, and 0 if hidden.
__device__ __forceinline__ float shift_for(float highest) {
  return highest == kHidden ? 0 : highest;
}

// Whether some row may be blind to one of the slots of a step.
__device__ __forceinline__ bool may_hide(const Task& task, int64_t first_slot, int step_keys) {
  return first_slot < task.common_begin || first_slot + step_keys > task.common_end;
}

// Whether, in such a step, that slot may be one that has a key.
__device__ __forceinline__ bool may_hide_a_key(const Task& task, int64_t first_slot) {
  return first_slot < task.common_begin || task.common_end < task.context.end;
}

__device__ __forceinline__ bool changes_scores(const Params& p) {
  return p.plan.mask || p.plan.slopes || p.given.softcap != 0;
}

// How one row sees the keys of one step, which count from 0. A row past the task's sees none.
class Sight {
 public:
  __device__ __forceinline__ Sight(const Params& p, const Task& task, int row, int64_t first_slot)
      : p_(p), task_(task), row_(task.row(row)), first_slot_(first_slot) {
    const int64_t keys = clamped(task.context.end - first_slot, 0, p.tiling.step_keys);
    begin_ = static_cast<int>(clamped(own_key() - p.plan.window_left, 0, keys));
    end_ = static_cast<int>(clamped(own_key() + p.plan.window_right + 1, 0, keys));
    if (row >= task.rows) end_ = 0;
  }

  // Applies the cap, ALiBi, the mask and the window. A hidden key's score is replaced, as it may
  // be NaN.
  template <int kCount, class KeyOf>
  __device__ __forceinline__ void adjust(float (&scores)[kCount], KeyOf key_of) const {
    const Description& plan = p_.plan;
    if (const float cap = p_.given.softcap; cap != 0) {
      const float inverse = 1 / cap;
#pragma unroll
      for (float& score : scores) score = cap * tanhf(score * inverse);
    }
    if (plan.slopes && begin_ < end_) {
      const float slope =
          static_cast<const float*>(p_.given.slopes)[task_.slopes + row_.head * plan.slopes.head];
      const auto own = static_cast<float>(own_key());
#pragma unroll
      for (int i = 0; i < kCount; ++i) scores[i] = fmaf(-slope, fabsf(key_of(i) - own), scores[i]);
    }
    apply_masks(scores, key_of);
  }

  __device__ __forceinline__ bool is_in_window(int key) const {
    return key >= begin_ && key < end_;
  }

  __device__ __forceinline__ bool sees(int key) const {
    float score[1] = {};
    apply_masks(score, [=](int) { return key; });
    return score[0] != kHidden;
  }

 private:
  template <int kCount, class KeyOf>
  __device__ __forceinline__ void apply_masks(float (&scores)[kCount], KeyOf key_of) const {
    const Description& plan = p_.plan;
    if (plan.mask.dtype == DType::kBool) {
      add_mask<uint8_t>(scores, key_of);
    } else if (plan.mask.dtype == DType::kFloat32) {
      add_mask<uint32_t>(scores, key_of);
    } else if (plan.mask) {
      add_mask<uint16_t>(scores, key_of);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (!is_in_window(key_of(i))) scores[i] = kHidden;
    }
  }

  __device__ __forceinline__ int64_t own_key() const {
    return task_.position + row_.token - first_slot_;
  }

  template <class M, int kCount, class KeyOf>
  __device__ __forceinline__ void add_mask(float (&scores)[kCount], KeyOf key_of) const {
    if (begin_ >= end_) return;
    const ops::HeadStrides& strides = p_.plan.mask;
    const int64_t first = task_.mask + offset_of(strides, row_) + first_slot_ * strides.element;
    const M* const mask = static_cast<const M*>(p_.given.mask) + first;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      // Without a branch, the loads are in flight together.
      const M given = mask[(key_of(i) < end_ ? key_of(i) : end_ - 1) * strides.element];
      if constexpr (std::is_same_v<M, uint8_t>) {
        if (given == 0) scores[i] = kHidden;
      } else {
        const float bias = float_from_bits(given, sizeof(M) == 4 ? DType::kFloat32 : strides.dtype);
        scores[i] = bias == kHidden ? bias : scores[i] + bias;
      }
    }
  }

  const Params& p_;
  const Task& task_;
  Row row_;
  int64_t first_slot_;
  int begin_, end_;
};

// A hidden key gets a negative weight, since even 0 would let NaN in its value through.
constexpr float kHiddenWeight = -1;

template <int kCount>
__device__ __forceinline__ void add_if_seen(float (&sums)[kCount], float weight,
                                            const float (&value)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    sums[i] = weight == kHiddenWeight ? sums[i] : fmaf(weight, value[i], sums[i]);
  }
}

// One step of a row's softmax. Turns its scores into weights, and returns the factor that the
// earlier sums need.
template <int kCount>
__device__ __forceinline__ float weigh(float* scores, int stride, Tally& tally) {
  float highest = tally.highest, total = 0;
#pragma unroll 8
  for (int i = 0; i < kCount; ++i) highest = fmaxf(highest, scores[i * stride]);
  const float shift = shift_for(highest), factor = __expf(tally.highest - shift);
#pragma unroll 8
  for (int i = 0; i < kCount; ++i) {
    const float score = scores[i * stride], weight = __expf(score - shift);
    total += weight;
    scores[i * stride] = score == kHidden ? kHiddenWeight : weight;
  }
  tally = {highest, fmaf(tally.total, factor, total)};
  return factor;
}

}  // namespace hotops::simt::attention
