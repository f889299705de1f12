#pragma once

#define EMULATED(name) cuda##name
#define EMULATED_PROPERTIES cudaDeviceProp
#include "emulator/runtime.h"
