#pragma once

#define EMULATED_BF16 __maca_bfloat16
#define EMULATED_BF16_PAIR __maca_bfloat162
#include "emulator/bf16.h"
