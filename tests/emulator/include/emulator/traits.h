#pragma once

#include <cstddef>

namespace emulator {

constexpr int kDevices = 2;
constexpr unsigned kMaxThreads = 1024;
constexpr size_t kMaxParameterBytes = 4096;

// What sets one vendor's device apart. Each vendor's folder defines kTraits.
struct Traits {
  int warp_size;
  int multiprocessors;
  int max_blocks;
  size_t shared_bytes;
  // What a kernel may have once it has asked for more than shared_bytes.
  size_t shared_bytes_on_request;
  int major;
};

extern const Traits kTraits;

}  // namespace emulator
