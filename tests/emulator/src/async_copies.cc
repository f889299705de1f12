#include <cstring>
#include <vector>

#include "emulator/ptx.h"
#include "heap.h"
#include "launch.h"
#include "state.h"

namespace emulator {
namespace {

struct Copy {
  void* shared;
  const void* global;
  int bytes;
  int64_t group;
};

struct ThreadCopies {
  std::vector<Copy> pending;
  int64_t committed_groups;
};

ThreadCopies copies[kMaxThreads];
bool any_copies = false;

}  // namespace

void forget_copies() {
  if (!any_copies) return;
  for (ThreadCopies& thread : copies) thread.pending.clear();
  any_copies = false;
}

void wait_for_copies(int pending_groups) {
  ThreadCopies& thread = copies[position.thread.x];
  std::erase_if(thread.pending, [&](const Copy& copy) {
    if (copy.group >= thread.committed_groups - pending_groups) return false;
    std::memset(copy.shared, 0, 16);
    if (copy.bytes > 0) std::memcpy(copy.shared, copy.global, copy.bytes);
    return true;
  });
}

}  // namespace emulator

namespace hotops::simt::ptx {

using namespace emulator;

void cp_async_16(void* shared, const void* global, int source_bytes) {
  if ((reinterpret_cast<uintptr_t>(shared) | reinterpret_cast<uintptr_t>(global)) % 16 != 0) {
    fault(Status::kMisalignedAddress, "cp.async needs addresses aligned to 16 bytes");
  }
  if (!is_shared_range(shared, 16) || source_bytes < 0 || source_bytes > 16 ||
      (source_bytes > 0 && !heap::is_device_address(global))) {
    fault(Status::kIllegalAddress, "cp.async copies up to 16 bytes from global to shared memory");
  }
  // The copy may land at any time from now, so the old contents are lost too.
  std::memset(shared, kPoison, 16);
  ThreadCopies& thread = copies[position.thread.x];
  thread.pending.push_back({shared, global, source_bytes, thread.committed_groups});
  any_copies = true;
}

void cp_async_commit() { copies[position.thread.x].committed_groups += 1; }

}  // namespace hotops::simt::ptx
