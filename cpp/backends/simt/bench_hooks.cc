// What `python -m hotops bench` calls through ctypes. Each gives null, or the text of its failure.

#include <exception>
#include <string>

#include "backends/simt/kernels/empty.h"
#include "backends/simt/runtime.h"

namespace hotops::simt {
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

// On the default stream, with nothing between the launches.
extern "C" [[gnu::visibility("default")]] const char* hotops_bench_launch(int device, int count) {
  return on_device(device, [&] {
    const Kernel<NoParams> kernel = empty_kernel();
    const Grid grid{1, static_cast<unsigned>(device_limits().warp), 0};
    for (int done = 0; done < count; ++done) kernel.submit(kernel.entry, grid, nullptr, {});
    check_launch();
  });
}

extern "C" [[gnu::visibility("default")]] const char* hotops_bench_wait(int device) {
  return on_device(device, wait_for_device);
}

}  // namespace hotops::simt
