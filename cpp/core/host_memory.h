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

constexpr int64_t kLeastHugeAllocation = int64_t{4} << 20;

// Spares a large, untouched allocation most of its page faults.
void prefer_huge_pages(void* memory, int64_t bytes);

// Uninitialised and 64-byte aligned. Throws std::bad_alloc.
HostBuffer allocate_host(int64_t bytes);

}  // namespace hotops
