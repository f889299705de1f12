#include "launch.h"

#include <cstring>
#include <map>
#include <random>
#include <vector>

#include "block.h"
#include "state.h"
#include "streams.h"

extern "C" [[gnu::visibility("hidden")]] char emulator_shared_begin[], emulator_shared_end[];

namespace emulator {
namespace {

constexpr size_t kMostShared = size_t{256} << 10;

using SharedLimits = std::map<std::pair<const void*, int>, size_t>;

std::minstd_rand thread_orders;
char* dynamic_begin = nullptr;

// Dynamic shared memory ends where inaccessible pages start.
char* dynamic_end() { return shared_arena.end() - kMostShared; }

// See __launch_bounds__. Padding between functions may add one no-op.
unsigned thread_limit([[maybe_unused]] const void* kernel) {
  unsigned no_ops = 0;
#ifdef __x86_64__
  for (auto* code = static_cast<const unsigned char*>(kernel); *--code == 0x90;) ++no_ops;
#endif
  return no_ops < 4 ? kMaxThreads : no_ops / 4 * 32;
}

size_t shared_limit(const void* kernel) {
  const SharedLimits& limits = forever<SharedLimits>();
  const auto found = limits.find({kernel, current_device()});
  return found == limits.end() ? kTraits.shared_bytes : found->second;
}

void run_grid(const Launch& launch, const std::vector<char>& params) {
  running_kernel = launch.kernel;
  std::memcpy(running_params, params.data(), params.size());
  dynamic_begin = dynamic_end() - (launch.shared_bytes + 15) / 16 * 16;
  position.threads.x = launch.threads;
  position.blocks.x = launch.blocks;
  // Each order hides some missing barriers, so launches and blocks vary it.
  const auto order = thread_orders() >> 8;
  for (unsigned step = 0; step < launch.blocks; ++step) {
    position.block.x = order & 2 ? launch.blocks - 1 - step : step;
    std::memset(emulator_shared_begin, kPoison, emulator_shared_end - emulator_shared_begin);
    std::memset(dynamic_begin, kPoison, dynamic_end() - dynamic_begin);
    forget_copies();
    run_block(launch.run_thread, (order ^ step) & 1);
  }
}

}  // namespace

const void* running_kernel;
alignas(64) char running_params[kMaxParameterBytes];

const Range shared_arena = [] {
  const Range arena = Range::reserve(3 * kMostShared);
  Range{arena.begin + kMostShared, kMostShared}.allow_access();
  return arena;
}();

void* dynamic_shared() { return dynamic_begin; }

bool is_shared_range(const void* address, size_t bytes) {
  const auto* begin = static_cast<const char*>(address);
  return (begin >= dynamic_begin && begin + bytes <= dynamic_end()) ||
         (begin >= emulator_shared_begin && begin + bytes <= emulator_shared_end);
}

void restart_thread_orders() { thread_orders.seed(); }

void submit(const Launch& launch, const char* params, size_t bytes, void* stream) {
  api_call([&] {
    if (launch.blocks == 0 || launch.blocks > static_cast<unsigned>(kTraits.max_blocks) ||
        launch.threads == 0 || launch.threads > kMaxThreads) {
      return Status::kInvalidConfiguration;
    }
    if (launch.threads > thread_limit(launch.kernel) ||
        launch.shared_bytes > shared_limit(launch.kernel)) {
      return Status::kInvalidValue;
    }
    return push_launch(
        stream, [launch, copy = std::vector(params, params + bytes)] { run_grid(launch, copy); });
  });
}

Status allow_shared_bytes(const void* kernel, int bytes) {
  return api_call([&] {
    if (static_cast<size_t>(bytes) > kTraits.shared_bytes_on_request) return Status::kInvalidValue;
    forever<SharedLimits>()[{kernel, current_device()}] = bytes;
    return Status::kSuccess;
  });
}

}  // namespace emulator
