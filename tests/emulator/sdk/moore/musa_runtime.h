#pragma once

#define EMULATED(name) musa##name
#define EMULATED_PROPERTIES musaDeviceProp
#define EMULATED_NO_STREAM_ALLOCATOR
#include "emulator/runtime.h"
