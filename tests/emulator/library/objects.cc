#include "emulator/objects.h"

#include <cstdint>
#include <mutex>
#include <unordered_map>

#include "../src/state.h"

namespace emulator::library {
namespace {

// Addresses that can only crash a caller who follows them.
constexpr uintptr_t kFirstAddress = uintptr_t{1} << 62;

struct Objects {
  std::mutex mutex;
  std::unordered_map<const void*, std::shared_ptr<Object>> live;
  int64_t created;
};

}  // namespace

void* adopt(std::shared_ptr<Object> object) {
  Objects& objects = forever<Objects>();
  const std::lock_guard lock(objects.mutex);
  void* address = reinterpret_cast<void*>(kFirstAddress + 16 * objects.created++);
  objects.live[address] = std::move(object);
  return address;
}

std::shared_ptr<Object> find_object(const void* address) {
  Objects& objects = forever<Objects>();
  const std::lock_guard lock(objects.mutex);
  const auto found = objects.live.find(address);
  return found == objects.live.end() ? nullptr : found->second;
}

void forget_object(const void* address) {
  // It dies outside the lock, since it may own others.
  const std::shared_ptr<Object> last = find_object(address);
  Objects& objects = forever<Objects>();
  const std::lock_guard lock(objects.mutex);
  objects.live.erase(address);
}

void report_bad_destruction() {
  const std::lock_guard lock(state().mutex);
  state().fault_log += "destroyed an object that is not alive\n";
}

extern "C" [[gnu::visibility("default")]] void emulator_objects(int64_t* created, int64_t* live) {
  Objects& objects = forever<Objects>();
  const std::lock_guard lock(objects.mutex);
  *created = objects.created;
  *live = static_cast<int64_t>(objects.live.size());
}

}  // namespace emulator::library
