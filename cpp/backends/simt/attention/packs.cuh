#pragma once

// Reads the rows of queries, keys and values, 16 bytes at a time.

#include "backends/simt/attention/task.cuh"

namespace hotops::simt::attention {

// Whole words, since a compiler would wait for a load just to split it into 16-bit elements.
using Words = Pack<uint32_t>;
using Floats = Pack<float>;

template <class T>
constexpr int kPackSize = 16 / sizeof(T);

template <class T>
__device__ __forceinline__ float element_of(const Words& pack, int index) {
  if constexpr (std::is_same_v<T, float>) {
    return __uint_as_float(pack.items[index]);
  } else {
    return to_float(T{static_cast<uint16_t>(pack.items[index / 2] >> index % 2 * 16)});
  }
}

// Rows lie at offsets in bytes, so an odd one can stand for a row that reads as zeros.
constexpr int64_t kAbsent = 1;

// Those of a step's keys and values, from the task's.
template <int kKeys>
struct RowOffsets {
  template <class T>
  __device__ __forceinline__ void set(const Description& plan, int index, Place place, Task& task) {
    constexpr int kBytes = sizeof(T);
    if (!exists(plan, place) && place.token >= 0) task.context.is_spoiled = true;
    keys[index] = exists(plan, place) ? offset_of(plan.key, place) * kBytes : kAbsent;
    values[index] = exists(plan, place) ? offset_of(plan.value, place) * kBytes : kAbsent;
  }

  int64_t keys[kKeys], values[kKeys];
};

template <class T>
__device__ __forceinline__ int64_t query_offset(const Params& p, const Task& task, int row) {
  return row < task.rows ? offset_of(p.plan.query, task.row(row)) * int{sizeof(T)} : kAbsent;
}

// Rows that are padded with zeros.
template <class T>
struct Source {
  __device__ __forceinline__ bool has(int64_t offset, int column) const {
    return (static_cast<int>(offset) & kAbsent) == 0 && column < size;
  }

  // One pack from each of several rows, with all the loads in flight together.
  template <int kCount, class OffsetOf>
  __device__ __forceinline__ void load(Words (&packs)[kCount], int column,
                                       OffsetOf offset_of_row) const {
    if (!is_packed) return gather(packs, column, offset_of_row);
    const char* const first = reinterpret_cast<const char*>(data + column);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int64_t offset = offset_of_row(i);
      packs[i] = has(offset, column) ? Words::load(first + offset) : Words{};
    }
  }

  // The same at any stride and address. Each element is shifted in from the top, so that the loop
  // indexes no register and can stay small.
  template <int kCount, class OffsetOf>
  __device__ __forceinline__ void gather(Words (&packs)[kCount], int column,
                                         OffsetOf offset_of_row) const {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint16_t>;
#pragma unroll
    for (Words& pack : packs) pack = {};
#pragma unroll 1
    for (int at = column; at < column + kPackSize<T>; ++at) {
      const char* const first = reinterpret_cast<const char*>(data + at * stride);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const int64_t offset = offset_of_row(i);
        const uint32_t bits = has(offset, at) ? *reinterpret_cast<const Bits*>(first + offset) : 0;
#pragma unroll
        for (int word = 0; word < 4; ++word) {
          const uint32_t above = word < 3 ? packs[i].items[word + 1] : bits;
          packs[i].items[word] = sizeof(T) == 4 ? above : packs[i].items[word] >> 16 | above << 16;
        }
      }
    }
  }

  const T* data;
  int64_t stride;
  int size;
  bool is_packed;
};

template <class T>
__device__ __forceinline__ Source<T> queries_of(const Params& p, const Task& task) {
  return {static_cast<const T*>(p.given.query) + task.query, p.plan.query.element,
          static_cast<int>(p.plan.key_size), p.packed.query};
}

template <class T>
__device__ __forceinline__ Source<T> keys_of(const Params& p, const Task& task) {
  return {static_cast<const T*>(p.given.key) + task.key, p.plan.key.element,
          static_cast<int>(p.plan.key_size), p.packed.key};
}

template <class T>
__device__ __forceinline__ Source<T> values_of(const Params& p, const Task& task) {
  return {static_cast<const T*>(p.given.value) + task.value, p.plan.value.element,
          static_cast<int>(p.plan.value_size), p.packed.value};
}

}  // namespace hotops::simt::attention
