#pragma once

#include <cstdint>

namespace hotops::ops {

// What a router makes of its logits. Vendors' compilers see this.
enum class Scoring : uint8_t { kNone, kSigmoid, kSoftmax };

}  // namespace hotops::ops
