#pragma once

#include <string>
#include <vector>

#include "core/backend.h"

namespace hotops {

struct BackendStatus {
  std::string name;
  std::string why_not_loaded;  // empty if it is loaded
  bool is_emulated;
};

// Loads, once, each libhotops_NAME.so that HOTOPS_BACKEND_PATH lists or that lies beside this
// library. That opens the drivers, which a forked child cannot use, so it waits for a need.
const std::vector<BackendStatus>& load_backends();

// Says so, with the reason of each back end that did not load.
[[noreturn]] void refuse_device_without_backend(ArgumentName name, const Text& device);

}  // namespace hotops

// What such a library defines. The back end lives as long as the process.
extern "C" [[gnu::visibility("default")]] const hotops::Backend* hotops_backend();
