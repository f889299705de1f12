#pragma once

#include "backends/simt/device/elements.cuh"
#include "backends/simt/layout/index_map.h"
#include "backends/simt/layout/units.h"

namespace hotops::simt {

template <class Body>
__device__ __forceinline__ void for_each_block(int64_t blocks, Body body) {
  for (int64_t block = blockIdx.x; block < blocks; block += gridDim.x) body(block);
}

// Calls `store(offsets, load(offsets))` for this thread's units of one block. All its loads come
// first, since a compiler may not move one past a store that could alias it.
template <class Map, class Load, class Store>
__device__ __forceinline__ void stream_units(const Map& map, int64_t block, Load load,
                                             Store store) {
  const int64_t first = block * kUnitsPerBlock + threadIdx.x;
  const int own = static_cast<int>(lesser(map.count - first, kUnitsPerBlock));
  decltype(map(first)) offsets[kUnitsPerThread];
  decltype(load(offsets[0])) values[kUnitsPerThread];
#pragma unroll
  for (int i = 0; i < kUnitsPerThread; ++i) {
    offsets[i] = {};
    values[i] = {};
    if (i * kUnitThreads < own) offsets[i] = map(first + i * kUnitThreads);
  }
#pragma unroll
  for (int i = 0; i < kUnitsPerThread; ++i) {
    if (i * kUnitThreads < own) values[i] = load(offsets[i]);
  }
#pragma unroll
  for (int i = 0; i < kUnitsPerThread; ++i) {
    if (i * kUnitThreads < own) store(offsets[i], values[i]);
  }
}

// The same for all units.
template <class Map, class Load, class Store>
__device__ __forceinline__ void stream_units(const Map& map, Load load, Store store) {
  for_each_block(blocks_for_units(map.count),
                 [&](int64_t block) { stream_units(map, block, load, store); });
}

}  // namespace hotops::simt
