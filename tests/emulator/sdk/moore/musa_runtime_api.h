#pragma once

#include "musa_runtime.h"

#define EMULATED_CAPTURE_INFO musaStreamGetCaptureInfo_v2
#include "emulator/runtime_api.h"
