#pragma once

#define EMULATED_BF16 __nv_bfloat16
#define EMULATED_BF16_PAIR __nv_bfloat162
#include "emulator/bf16.h"
