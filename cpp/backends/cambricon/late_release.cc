#include "backends/cambricon/late_release.h"

#include <cnrt.h>

#include <exception>
#include <mutex>
#include <vector>

#include "backends/device/runtime.h"

namespace hotops::cambricon {
namespace {

struct Releases {
  std::mutex mutex;
  int captures = 0;
  std::vector<std::byte*> put_off;
};

Releases& releases_of_current_device() {
  static Releases* const all = new Releases[device::device_count()];  // outlives calls during exit
  return all[device::current_device()];
}

}  // namespace

void release_after_wait(std::byte* memory) noexcept try {
  Releases& releases = releases_of_current_device();
  const std::scoped_lock lock(releases.mutex);
  releases.put_off.push_back(memory);
  if (releases.captures > 0) return;
  const device::BesideCapture beside;
  device::wait_for_device();
  for (std::byte* each : releases.put_off) {
    if (cnrtFree(each) != cnrtSuccess) static_cast<void>(cnrtGetLastError());
  }
  releases.put_off.clear();
} catch (const std::exception&) {
}

void count_capture(int change) {
  Releases& releases = releases_of_current_device();
  const std::scoped_lock lock(releases.mutex);
  releases.captures += change;
}

}  // namespace hotops::cambricon
