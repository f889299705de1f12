#pragma once

#include "core/arithmetic.h"

namespace hotops::library {

// The room that a temporary takes in a workspace. CANN's kernels may touch the 32 bytes after a
// tensor's last block of 32, so each piece of an allocation must leave them free.
inline int64_t room_for(int64_t bytes) {
  constexpr int64_t kSpare = 32, kAlignment = 256;
  return round_up(bytes + kSpare, kAlignment);
}

}  // namespace hotops::library
