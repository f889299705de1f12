#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace hotops {

// Host memory as `allocate_host` gives it, for what is kept long and streamed often. Pieces too
// small for huge pages of their own share them, since a miss in the TLB stalls a stream.
std::shared_ptr<std::byte> allocate_weight(int64_t bytes);

}  // namespace hotops
