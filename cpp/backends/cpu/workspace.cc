#include "backends/cpu/workspace.h"

#include "core/host_memory.h"
#include "core/per_thread.h"

namespace hotops::cpu {
namespace {

// One huge call should not pin its scratch for the life of the thread.
constexpr int64_t kKeptBytes = int64_t{256} << 20;

class Area {
 public:
  std::byte* take(int64_t bytes, int64_t count) {
    if (__builtin_mul_overflow(bytes, count, &bytes)) throw std::bad_alloc();
    if (bytes > bytes_ || (bytes_ > kKeptBytes && bytes < bytes_ / 4)) {
      *this = {};
      buffer_ = allocate_host(bytes);
      bytes_ = bytes;
    }
    return buffer_.get();
  }

 private:
  HostBuffer buffer_;
  int64_t bytes_ = 0;
};

struct Areas {
  Area workspace, snapshot, intermediate;
};
thread_local Areas* current = nullptr;

Areas& areas() { return current != nullptr ? *current : create_for_thread(current); }

}  // namespace

std::byte* workspace(int64_t bytes, int workers) { return areas().workspace.take(bytes, workers); }

std::byte* snapshot_memory(int64_t bytes, int64_t count) {
  return areas().snapshot.take(bytes, count);
}

std::byte* intermediate_memory(int64_t bytes) { return areas().intermediate.take(bytes, 1); }

}  // namespace hotops::cpu
