#pragma once

#include "core/failure.h"
#include "hotops/packed_weight.h"

namespace hotops {

// Only `pack` makes a layout with a packing, so no kernel takes other bytes for a packed weight.
struct PackedWeight::Contents {
  Layout layout;
  std::shared_ptr<std::byte> memory;
  int64_t bytes;
};

[[noreturn]] inline void refuse_packed(ArgumentName name) {
  fail(ErrorKind::kType, name, " is a packed weight, expected a tensor");
}

}  // namespace hotops
