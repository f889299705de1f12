#include "core/host_memory.h"

#include <sys/mman.h>

#include <cstring>
#include <new>

namespace hotops {
namespace {

constexpr uintptr_t kCacheLine = 64;
constexpr uintptr_t kHugePage = uintptr_t{2} << 20;

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* memory, int64_t bytes) {
  if (bytes < kLeastHugeAllocation) return;
#if defined(MADV_HUGEPAGE)
  const uintptr_t skipped = -reinterpret_cast<uintptr_t>(memory) & (kHugePage - 1);
  madvise(static_cast<std::byte*>(memory) + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

// Aligns by hand, since aligned_alloc misses malloc's per-thread cache and costs several times
// more.
HostBuffer allocate_host(int64_t bytes) {
  if (bytes < 0) throw std::bad_alloc();
  const auto size = static_cast<uintptr_t>(bytes);
  const uintptr_t alignment = bytes >= kLeastHugeAllocation ? kHugePage : kCacheLine;
  auto* block = static_cast<std::byte*>(std::malloc(size + alignment + sizeof(void*)));
  if (block == nullptr) throw std::bad_alloc();
  std::byte* memory = block + sizeof block;
  memory += -reinterpret_cast<uintptr_t>(memory) & (alignment - 1);
  std::memcpy(memory - sizeof block, &block, sizeof block);
  prefer_huge_pages(memory, bytes);
  return HostBuffer(memory);
}

void FreeHost::operator()(std::byte* memory) const noexcept {
  void* block = nullptr;
  std::memcpy(&block, memory - sizeof block, sizeof block);
  std::free(block);
}

}  // namespace hotops
