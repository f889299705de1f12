#pragma once

// A team of threads takes a row a tile at a time, and each thread holds its part in registers.
// Which elements a thread gets depends on neither stride nor address, so its sums do not either.

#include "backends/simt/device/elements.cuh"
#include "backends/simt/kernels/teams.h"
#include "core/arithmetic.h"

namespace hotops::simt {

// Where a thread's packs of one tile lie in a row. Neighbouring threads have neighbouring packs.
struct Window {
  int64_t first;  // the first element of pack 0
  int step;       // from one pack to the next
  int left;       // how many elements from `first` on lie within both the row and the tile

  // How many items of a pack exist: below 1 for none, and possibly more than it has room for.
  __device__ int items_in(int pack) const { return left - pack * step; }

  __device__ Window up_to(int64_t end) const {
    return {first, step, static_cast<int>(greater(0, lesser(end - first, left)))};
  }
};

// With `kIsPacked` the caller promises rows of whole, aligned packs, which saves registers.
template <class T, bool kIsPacked = false>
class Tile {
 public:
  using Element = T;
  static constexpr int kItems = kPackBytes / sizeof(T);

  __device__ static int size(int width) { return width * kTilePacks * kItems; }

  // For thread `lane` of `width`, of the tile at `start` in a row that stops at `end`.
  __device__ static Window window(int64_t start, int64_t end, int lane, int width) {
    return Window{start + lane * kItems, width * kItems, size(width)}.up_to(end);
  }

  // Calls `visit(pack, item)` for all items of each pack that starts within the row.
  template <class Visit>
  __device__ __forceinline__ static void each(const Window& window, Visit visit) {
#pragma unroll
    for (int pack = 0; pack < kTilePacks; ++pack) {
      if (window.items_in(pack) <= 0) continue;
#pragma unroll
      for (int item = 0; item < kItems; ++item) visit(pack, item);
    }
  }

  __device__ __forceinline__ T get(int pack, int item) const {
    const uint32_t word = packs_[pack].items[item / kPerWord];
    if constexpr (kPerWord == 1) {
      return __uint_as_float(word);
    } else {
      return {static_cast<uint16_t>(word >> item % 2 * 16)};
    }
  }

  __device__ __forceinline__ float operator()(int pack, int item) const {
    return to_float(get(pack, item));
  }

  __device__ __forceinline__ void set(int pack, int item, T value) {
    uint32_t& word = packs_[pack].items[item / kPerWord];
    if constexpr (kPerWord == 1) {
      word = __float_as_uint(value);
    } else {
      word = item % 2 == 0 ? (word & 0xffff0000u) | value.bits
                           : (word & 0xffffu) | uint32_t{value.bits} << 16;
    }
  }

  __device__ __forceinline__ explicit Tile(float value) {
    const T rounded = from_float<T>(value);
#pragma unroll
    for (int i = 0; i < kTilePacks * kItems; ++i) set(i / kItems, i % kItems, rounded);
  }

  // Items past the row's end keep their values.
  __device__ __forceinline__ void load(const T* row, int64_t stride, const Window& window) {
    const T* const first = row + window.first * (kIsPacked ? 1 : stride);
    const bool is_packed = can_pack(first, stride);
    // In a loop of their own, so that all are in flight at once.
#pragma unroll
    for (int pack = 0; pack < kTilePacks; ++pack) {
      if (is_packed && window.items_in(pack) >= (kIsPacked ? 1 : kItems)) {
        packs_[pack] = Words::load(first + pack * window.step);
      }
    }
    each_loose(first, stride, window,
               [&](int pack, int item, const T* at) { set(pack, item, *at); });
  }

  __device__ __forceinline__ void store(T* row, int64_t stride, const Window& window) const {
    T* const first = row + window.first * (kIsPacked ? 1 : stride);
    const bool is_packed = can_pack(first, stride);
#pragma unroll
    for (int pack = 0; pack < kTilePacks; ++pack) {
      if (is_packed && window.items_in(pack) >= (kIsPacked ? 1 : kItems)) {
        packs_[pack].store(first + pack * window.step);
      }
    }
    each_loose(first, stride, window, [&](int pack, int item, T* at) { *at = get(pack, item); });
  }

 private:
  // Whole words, since a compiler would wait for each load to split it into 16-bit values.
  using Words = Pack<uint32_t>;
  static constexpr int kPerWord = 4 / sizeof(T);

  __device__ static bool can_pack(const T* first, int64_t stride) {
    return kIsPacked || (stride == 1 && reinterpret_cast<uintptr_t>(first) % kPackBytes == 0);
  }

  // The items that cannot move as whole packs.
  template <class Item, class Visit>
  __device__ __forceinline__ static void each_loose(Item* first, int64_t stride,
                                                    const Window& window, Visit visit) {
    const bool is_packed = can_pack(first, stride);
    if (is_packed && (kIsPacked || window.left % kItems == 0)) return;
#pragma unroll
    for (int pack = 0; pack < kTilePacks; ++pack) {
      const int items = window.items_in(pack);
      if (items <= 0 || (is_packed && items >= kItems)) continue;
      Item* at = first + pack * window.step * stride;
#pragma unroll
      for (int item = 0; item < kItems; ++item, at += stride) {
        if (item < items) visit(pack, item, at);
      }
    }
  }

  Words packs_[kTilePacks] = {};
};

}  // namespace hotops::simt
