#pragma once

#define EMULATED(name) mc##name
#define EMULATED_PROPERTIES mcDeviceProp_t
#define EMULATED_INSTANTIATION_LOG
#include "emulator/runtime.h"
