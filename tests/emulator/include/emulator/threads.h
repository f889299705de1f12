#pragma once

#include <cstddef>
#include <cstdint>

#include "emulator/traits.h"

// How a kernel's threads start, and how they meet.
namespace emulator {

// Grids and blocks have one dimension, so y and z do not compile.
struct Extent {
  unsigned x;
};

// Of the thread that is running.
struct Position {
  Extent thread, block, threads, blocks;
};

[[gnu::visibility("hidden")]] extern Position position;

// A place in the source. As a default argument it names the caller.
struct Site {
  const char* file;
  int line;

  static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

// A bit for each lane of a warp.
using Lanes = unsigned __int128;
constexpr Lanes kAllLanes = ~Lanes{0};

// Runs once for lanes that have met, on their operands. Those of the other lanes are null.
using Collective = void (*)(void* const* operands);

void block_barrier(const Site& site);
// Waits for the lanes that have not returned; `collective` may be null.
void meet_in_warp(Lanes lanes, Collective collective, void* operands, const Site& site);
uint64_t shuffle(Lanes lanes, uint64_t value, unsigned source_lane, const Site& site);

void* dynamic_shared();

struct Launch {
  const void* kernel;
  unsigned blocks, threads;
  size_t shared_bytes;
  void (*run_thread)();
};

void submit(const Launch& launch, const char* params, size_t bytes, void* stream);

extern const void* running_kernel;
extern char running_params[kMaxParameterBytes];

template <class P>
void run_thread() {
  reinterpret_cast<void (*)(P)>(running_kernel)(*reinterpret_cast<const P*>(running_params));
}

// Stands for <<<blocks, threads, shared_bytes, stream>>>, so a failure is the thread's last error.
template <class P>
void launch(void (*kernel)(P), unsigned blocks, unsigned threads, size_t shared_bytes, void* stream,
            const P& params) {
  static_assert(sizeof(P) <= kMaxParameterBytes, "a kernel's parameters must fit in 4 KB");
  static_assert(__is_trivially_copyable(P), "a kernel's parameters are copied as bytes");
  submit({reinterpret_cast<const void*>(kernel), blocks, threads, shared_bytes, run_thread<P>},
         reinterpret_cast<const char*>(&params), sizeof(P), stream);
}

}  // namespace emulator
