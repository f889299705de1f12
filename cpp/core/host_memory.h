#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace hotops {

struct FreeHost {
  void operator()(std::byte* memory) const noexcept;
};
using HostBuffer = std::unique_ptr<std::byte, FreeHost>;

// Uninitialised and 64-byte aligned. Throws std::bad_alloc.
HostBuffer allocate_host(int64_t bytes);

}  // namespace hotops
