#pragma once

// cnrtFree does not wait for the work that still uses the memory.

#include <cstddef>

namespace hotops::cambricon {

// Waits for the current device first. That would spoil a capture, so during one of hotops' own, and
// if the wait fails, the memory goes with the device's next release instead.
void release_after_wait(std::byte* memory) noexcept;

// With 1 before a capture begins on the current device, and with -1 once it is over.
void count_capture(int change);

}  // namespace hotops::cambricon
