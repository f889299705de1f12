#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include "emulator/work.h"

namespace emulator {

// A NaN in every float type.
constexpr int kPoison = 0xff;

// Never destroyed, since the back end may still call the runtime while the process exits.
template <class T>
T& forever() {
  static T& value = *new T();
  return value;
}

struct Counters {
  int64_t allocations, releases, waits, launches, copies, live_bytes, live_events;
};

struct State {
  // Guards the whole emulator, and is held while work runs.
  std::mutex mutex;
  Counters counters[kDevices];
  // For each Failure, the operation that is to fail: 1 is the next, and 0 is none.
  int countdowns[3];
  // What the next wait on each device returns.
  Status faults[kDevices];
  std::string fault_log;
};

inline State& state() { return forever<State>(); }

// Keeps a failure as the thread's last error.
Status remember(Status status);

// The frame of every public call. All else in this folder expects to be inside one.
template <class Body>
Status api_call(Body body) {
  const std::lock_guard lock(state().mutex);
  return remember(body());
}

inline bool failed(Status status) { return status != Status::kSuccess; }

bool is_due(Failure kind);

}  // namespace emulator
