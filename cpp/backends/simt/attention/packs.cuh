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

// Rows that are padded with zeros, at offsets that may be kAbsent.
template <class T>
struct Source {
  __device__ __forceinline__ bool has(int64_t offset, int column) const {
    return offset != kAbsent && column < size;
  }

  __device__ __forceinline__ Words gather(int64_t offset, int column) const {
    Words pack{};
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) {
      if (!has(offset, column + i)) continue;
      const T element = data[offset + (column + i) * stride];
      if constexpr (std::is_same_v<T, float>) {
        pack.items[i] = __float_as_uint(element);
      } else {
        pack.items[i / 2] |= uint32_t{element.bits} << i % 2 * 16;
      }
    }
    return pack;
  }

  // One pack from each of several rows, with all the loads in flight together.
  template <int kCount, class OffsetOf>
  __device__ __forceinline__ void load(Words (&packs)[kCount], int column,
                                       OffsetOf offset_of_row) const {
    if (is_packed) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const int64_t offset = offset_of_row(i);
        packs[i] = {};
        if (has(offset, column)) packs[i] = Words::load(data + column + offset);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) packs[i] = gather(offset_of_row(i), column);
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

__device__ __forceinline__ int64_t query_offset(const Params& p, const Task& task, int row) {
  return row < task.rows ? offset_of(p.plan.query, task.row(row)) : kAbsent;
}

}  // namespace hotops::simt::attention
