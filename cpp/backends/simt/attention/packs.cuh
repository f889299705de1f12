#pragma once

// Reads the rows of queries, keys and values, up to 16 bytes at a time.

#include "backends/simt/attention/task.cuh"
#include "backends/simt/device/words.cuh"

namespace hotops::simt::attention {

// Whole words, since a compiler would wait for a load just to split it into 16-bit elements.
using Words = Pack<uint32_t>;
using Floats = Pack<float>;

template <class T>
__device__ __forceinline__ float element_of(const Words& pack, int index) {
  if constexpr (std::is_same_v<T, float>) {
    return __uint_as_float(pack.items[index]);
  } else {
    return index % 2 == 0 ? low_of<T>(pack.items[index / 2]) : high_of<T>(pack.items[index / 2]);
  }
}

__device__ __forceinline__ float element_of(const Words& pack, int index, bool is_bfloat16) {
  return is_bfloat16 ? element_of<BFloat16>(pack, index) : element_of<Half>(pack, index);
}

// Rows lie at offsets in bytes, and this one stands for a row that reads as zeros.
constexpr int64_t kAbsent = INT64_MIN;

// Those of a step's keys and values, from the task's.
template <int kKeys>
struct RowOffsets {
  __device__ __forceinline__ void set(const Description& plan, int index, Place place, Task& task) {
    if (!exists(plan, place) && place.token >= 0) task.context.is_spoiled = true;
    keys[index] = exists(plan, place) ? offset_of(plan.key, place) * plan.cache_width : kAbsent;
    values[index] = exists(plan, place) ? offset_of(plan.value, place) * plan.cache_width : kAbsent;
  }

  int64_t keys[kKeys], values[kKeys];
};

__device__ __forceinline__ int64_t query_offset(const Params& p, const Task& task, int row) {
  return row < task.rows ? offset_of(p.plan.query, task.row(row)) * p.plan.query_width : kAbsent;
}

// Rows that are padded with zeros. A place in one counts bytes, as if the row were dense.
struct Source {
  __device__ __forceinline__ bool has(int64_t offset, int place) const {
    return offset >> 32 != kAbsent >> 32 && place < bytes;
  }

  // One pack from each of several rows, with all the loads in flight together.
  template <int kWords, int kCount, class OffsetOf>
  __device__ __forceinline__ void load(Pack<uint32_t, kWords> (&packs)[kCount], int place,
                                       OffsetOf offset_of_row) const {
    using Loaded = Pack<uint32_t, kWords>;
    if (!is_packed) return gather(packs, place, offset_of_row);
    const char* const first = data + place;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int64_t offset = offset_of_row(i);
      packs[i] = has(offset, place) ? Loaded::load(first + offset) : Loaded{};
    }
  }

  // The same at any stride and address. Each element is shifted in from the top, so that the loop
  // indexes no register and can stay small.
  template <int kWords, int kCount, class OffsetOf>
  __device__ __forceinline__ void gather(Pack<uint32_t, kWords> (&packs)[kCount], int place,
                                         OffsetOf offset_of_row) const {
#pragma unroll
    for (auto& pack : packs) pack = {};
#pragma unroll 1
    for (int at = place; at < place + 4 * kWords; at += width) {
      const char* const first = data + at * stride;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const int64_t offset = offset_of_row(i);
        const uint32_t bits = !has(offset, at) ? 0
                              : width == 4     ? load_word<uint32_t>(first + offset)
                              : width == 2     ? load_word<uint16_t>(first + offset)
                                               : load_word<uint8_t>(first + offset);
#pragma unroll
        for (int word = 0; word < kWords; ++word) {
          const uint64_t above = word + 1 < kWords ? packs[i].items[word + 1] : bits;
          packs[i].items[word] = (above << 32 | packs[i].items[word]) >> 8 * width;
        }
      }
    }
  }

  const char* data;
  int64_t stride;  // in elements
  int width;       // of an element
  int bytes;       // of a row
  bool is_packed;
};

// A kernel that knows the width of the elements gives it as a constant.

__device__ __forceinline__ Source queries_of(const Params& p, const Task& task, int width) {
  return {static_cast<const char*>(p.given.query) + task.query * width, p.plan.query.element, width,
          static_cast<int>(p.plan.key_size) * width, p.packed.query};
}

__device__ __forceinline__ Source keys_of(const Params& p, const Task& task, int width) {
  return {static_cast<const char*>(p.given.key) + task.key * width, p.plan.key.element, width,
          static_cast<int>(p.plan.key_size) * width, p.packed.key};
}

__device__ __forceinline__ Source values_of(const Params& p, const Task& task, int width) {
  return {static_cast<const char*>(p.given.value) + task.value * width, p.plan.value.element, width,
          static_cast<int>(p.plan.value_size) * width, p.packed.value};
}

}  // namespace hotops::simt::attention
