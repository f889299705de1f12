#pragma once

#include "backends/library/composer.h"
#include "ops/blocks.h"

namespace hotops::library {

// About so many weights become floats at a time.
constexpr int64_t kMostFloatWeights = 1 << 24;

// float32 `[..., values]` from uint8 `[..., bytes per row]`.
Value dequantized(const Value& blocks, ops::BlockFormat format);

}  // namespace hotops::library
