#pragma once

#define EMULATED(name) mc##name
#define EMULATED_PROPERTIES mcDeviceProp_t
#include "emulator/runtime.h"
