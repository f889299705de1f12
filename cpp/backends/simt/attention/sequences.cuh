#pragma once

// Reads lengths and tables. Nobody has checked them, so no value may lead outside a tensor.

#include "backends/simt/attention/kernels.h"
#include "backends/simt/device/elements.cuh"

namespace hotops::simt::attention {

__device__ __forceinline__ int64_t clamped(int64_t value, int64_t least, int64_t most) {
  return lesser(greater(value, least), most);
}

__device__ __forceinline__ int64_t entry(const void* tensor, const ops::IndexStrides& strides,
                                         int64_t sequence) {
  return load_index(tensor, strides.dtype, sequence * strides.sequence);
}

// The factor of a float8 cache's head.
__device__ __forceinline__ float scale_of(const void* scales, const ops::HeadStrides& strides,
                                          int64_t sequence, int64_t head) {
  if (!strides) return 1;
  return static_cast<const float*>(scales)[sequence * strides.sequence + head * strides.head];
}

// Where the keys of a sequence are. It has none if one of its numbers is out of range.
struct Context {
  int64_t begin, end;   // slots
  int64_t row;          // of the table, or else of the cache
  int64_t first_token;  // of slot 0, without a table
  bool is_spoiled;      // by a number out of range, so that its results are NaN
};

__device__ __forceinline__ Context spoiled_context() { return {0, 0, 0, 0, true}; }

__device__ __forceinline__ Context cached_context(const Description& plan, const Arguments& given,
                                                  int64_t sequence) {
  const int64_t cached =
      plan.cached ? entry(given.cached, plan.cached, sequence) : given.all_cached;
  const int64_t padding =
      plan.left_padding ? entry(given.left_padding, plan.left_padding, sequence) : 0;
  const int64_t row =
      plan.cache_rows ? entry(given.cache_rows, plan.cache_rows, sequence) : sequence;
  const bool is_valid = padding >= 0 && padding <= cached && cached <= plan.slots - plan.appended &&
                        row >= 0 && row < plan.rows;
  return is_valid ? Context{padding, cached + plan.appended, row, 0, false} : spoiled_context();
}

__device__ __forceinline__ Context cumulative_context(const Description& plan,
                                                      const Arguments& given, int64_t sequence) {
  if (sequence < 0 || sequence >= plan.sequences) return {};
  const int64_t first = entry(given.key_starts, plan.key_starts, sequence);
  const int64_t next = entry(given.key_starts, plan.key_starts, sequence + 1);
  if (first < 0 || next < first || (plan.page_table ? next - first : next) > plan.slots) {
    return spoiled_context();
  }
  return {0, next - first, sequence, first, false};
}

// A token of a cache. Without a table, the page is the sequence's row.
struct Place {
  uint64_t page;
  int64_t token;
};

// For a slot past the last key.
__device__ __forceinline__ Place nowhere() { return {~uint64_t{0}, -1}; }

// Does nothing with the entry that it loads, so that a caller can work while that arrives.
__device__ __forceinline__ Place place_of(const Description& plan, const Arguments& given,
                                          const Context& context, int64_t slot) {
  if (slot >= context.end) return nowhere();
  if (!plan.page_table) return {static_cast<uint64_t>(context.row), context.first_token + slot};
  const int64_t column = plan.by_page_size.quotient(slot), token = slot - column * plan.page_size;
  const int64_t at = context.row * plan.page_table.sequence + column * plan.page_table.column;
  if (plan.page_table.dtype == DType::kInt32) {
    return {static_cast<const uint32_t*>(given.page_table)[at], token};
  }
  return {static_cast<const uint64_t*>(given.page_table)[at], token};
}

// The plan has set `pages` so that a negative entry, read as unsigned, is beyond them.
__device__ __forceinline__ bool exists(const Description& plan, Place place) {
  return place.page < static_cast<uint64_t>(plan.pages);
}

__device__ __forceinline__ int64_t offset_of(const ops::HeadStrides& strides, Place place) {
  return static_cast<int64_t>(place.page) * strides.sequence + place.token * strides.token;
}

}  // namespace hotops::simt::attention
