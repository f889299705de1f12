#pragma once

// Keeps the latest of a thread's ranges as text, such as "outer(inner())". One file may include it.

#include <string>
#include <utility>

namespace emulator {

inline thread_local std::string ranges;

}  // namespace emulator

inline int nvtxRangePushA(const char* name) {
  if (emulator::ranges.size() > 1 << 16) emulator::ranges.clear();
  emulator::ranges.append(name).push_back('(');
  return 0;
}

inline int nvtxRangePop() {
  emulator::ranges.push_back(')');
  return 0;
}

// Those since the last call. The text is valid until the next.
extern "C" [[gnu::visibility("default")]] const char* emulator_take_ranges() {
  thread_local std::string taken;
  taken = std::exchange(emulator::ranges, "");
  return taken.c_str();
}
