#pragma once

#include <cstddef>
#include <cstdint>

namespace hotops::cpu {

// The calling thread's scratch memory: 64-byte aligned, uninitialised, and valid until its next
// request. It throws std::bad_alloc, so a kernel asks once, for all its workers, before it writes.
std::byte* workspace(int64_t bytes, int workers = 1);

}  // namespace hotops::cpu
