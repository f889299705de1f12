#pragma once

#define EMULATED(name) cuda##name
#define EMULATED_PROPERTIES cudaDeviceProp
#define EMULATED_INSTANTIATION_LOG
#include "emulator/runtime.h"
