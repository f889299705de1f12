#pragma once

#include <cstdint>

// Sets `out` to `input @ weight.T + bias`. They are row-major: `input` is [rows, k], `weight`
// [n, k], `bias` [n] and `out` [rows, n]. C linkage lets Python's ctypes call it too.
extern "C" void run_layer(float* input, float* weight, float* bias, float* out, int64_t rows,
                          int64_t k, int64_t n);
