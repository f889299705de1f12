#pragma once

#include "core/backend.h"

namespace hotops::device {

// As Backend::capture, on the current device.
std::unique_ptr<DeviceGraph> capture_graph(const std::function<void(void* stream)>& submit);

}  // namespace hotops::device
