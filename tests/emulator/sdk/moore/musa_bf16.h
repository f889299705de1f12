#pragma once

#define EMULATED_BF16 __mt_bfloat16
#define EMULATED_BF16_PAIR __mt_bfloat162
#include "emulator/bf16.h"
