#pragma once

#include <cstdint>

namespace hotops {

constexpr int kMaxRank = 8;

// Static, and in place of <algorithm>, so that per-instruction-set code may use them.
static constexpr int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
static constexpr int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
static constexpr int64_t magnitude(int64_t a) { return a < 0 ? -a : a; }
static constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace hotops
