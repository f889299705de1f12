#pragma once

#include <mcr/mc_runtime.h>

#define HOTOPS_RUNTIME(name) mc##name
#define HOTOPS_VENDOR_NAME "metax"
#define HOTOPS_DEVICE_NAME "cuda"
#define HOTOPS_DEVICE_TYPE kDLCUDA
#define HOTOPS_HAS_ORDERED_ALLOCATOR 1
#define HOTOPS_HAS_SHARED_MEMORY_OPT_IN 0
#define HOTOPS_HAS_STREAM_IDS 0
#define HOTOPS_INSTANTIATES_WITH_LOG 1

namespace hotops::simt {

using DeviceProperties = mcDeviceProp_t;

}  // namespace hotops::simt
