#pragma once

#include <musa_runtime.h>

// The library defines it only from MUSA 5.1 on.
#pragma weak musaThreadExchangeStreamCaptureMode

#define HOTOPS_RUNTIME(name) musa##name
#define HOTOPS_VENDOR_NAME "moore"
#define HOTOPS_DEVICE_NAME "musa"
#define HOTOPS_DEVICE_TYPE kDLExtDev
#define HOTOPS_HAS_ORDERED_ALLOCATOR 0
#define HOTOPS_HAS_SHARED_MEMORY_OPT_IN 0
#define HOTOPS_HAS_STREAM_IDS 0
#define HOTOPS_INSTANTIATES_WITH_LOG 0

namespace hotops::simt {

using DeviceProperties = musaDeviceProp;

}  // namespace hotops::simt
