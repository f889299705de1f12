#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "emulator/calls.h"
#include "emulator/traits.h"

// What an emulated library, such as BLAS, is built on.
namespace emulator {

// Queues `work` as a launch on the current device, or captures it. It runs when something waits
// for the stream, can then touch that device's memory, and must call nothing here but `fault`.
Status enqueue(void* stream, std::function<void()> work);

// Whether the bytes lie within one allocation of the current device.
bool is_device_range(const void* address, size_t bytes);

// Abandons the running work, without unwinding. The next wait on its device fails with `status`.
[[noreturn]] void fault(Status status, const std::string& message);

enum class Failure { kAllocation, kLaunch, kBlas };

// Counts one operation of this kind, and says whether a test asked for it to fail.
bool should_fail(Failure kind);

}  // namespace emulator
