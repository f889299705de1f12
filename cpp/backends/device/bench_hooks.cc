// What `python -m hotops bench` calls through ctypes. Each gives null, or the text of its failure.

#include <exception>
#include <string>

#include "backends/device/runtime.h"

namespace hotops::device {
namespace {

template <class Body>
const char* on_device(int device, Body body) try {
  const DeviceScope scope(device);
  body();
  return nullptr;
} catch (const std::exception& error) {
  thread_local std::string text;
  text = error.what();
  return text.c_str();
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const char* hotops_bench_launch(int device, int count) {
  return on_device(device, [count] { launch_bare(count); });
}

extern "C" [[gnu::visibility("default")]] const char* hotops_bench_wait(int device) {
  return on_device(device, wait_for_device);
}

}  // namespace hotops::device
