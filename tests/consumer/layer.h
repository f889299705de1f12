#pragma once

// Sets `out` to half of `input @ weight.T`, for a 2x3 input and a 2x3 weight.
extern "C" void run_layer(float* input, float* weight, float* out);
