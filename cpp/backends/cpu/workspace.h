#pragma once

#include <cstddef>
#include <cstdint>

namespace hotops::cpu {

// The calling thread's scratch memory: 64-byte aligned, uninitialised, and valid until its next
// request. It throws std::bad_alloc, so a kernel asks once, for all its workers, before it writes.
std::byte* workspace(int64_t bytes, int workers = 1);

// The same, but apart from the workspace. It holds a call's own copy of the indices and lengths
// that it has checked, since another thread may change the caller's while it runs.
std::byte* snapshot_memory(int64_t bytes, int64_t count);

// Apart from both. It holds what one step of a call leaves for the next.
std::byte* intermediate_memory(int64_t bytes);

}  // namespace hotops::cpu
