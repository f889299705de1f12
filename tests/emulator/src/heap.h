#pragma once

#include <cstddef>

#include "range.h"

// Device memory. An allocation has its own pages between inaccessible ones, and addresses are not
// reused. Its pages are accessible only from when running work first touches them until it ends.
namespace emulator::heap {

struct Allocation {
  char* data;
  size_t bytes;
  int device;
  // One made in a stream is live only from when the stream reaches it.
  bool live = false;
  bool open = false;
  bool made_in_stream = false;
  // A capture made it, so it lasts as long as the graph.
  const void* graph = nullptr;
};

// Not yet live. Null if the device is full.
Allocation* reserve(int device, size_t bytes);
// Makes it live, and poisons it.
void renew(Allocation& allocation);
void remove(Allocation& allocation);

[[gnu::visibility("hidden")]] extern const Range address_space;
inline bool is_device_address(const void* address) { return address_space.contains(address); }

// The allocation that holds all the bytes, or null.
Allocation* find(const void* address, size_t bytes);

// For running work: gives it access to the pages at `address`, or faults. kAnyDevice is for copies.
constexpr int kAnyDevice = -1;
void open(const void* address, int device);
// Ends all access. Returns false if something wrote next to an allocation.
bool close_all();

}  // namespace emulator::heap
