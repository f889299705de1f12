#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

namespace emulator {

struct Range {
  // Address space that cannot be touched yet. Empty if there is none.
  static Range reserve(size_t bytes) {
    void* mapped =
        mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return mapped == MAP_FAILED ? Range{} : Range{static_cast<char*>(mapped), bytes};
  }

  char* end() const { return begin + size; }
  bool contains(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(begin) < size;
  }

  void allow_access() const { mprotect(begin, size, PROT_READ | PROT_WRITE); }
  void forbid_access() const { mprotect(begin, size, PROT_NONE); }
  // Also gives the pages back.
  void discard() const {
    mmap(begin, size, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  }

  char* begin = nullptr;
  size_t size = 0;
};

}  // namespace emulator
