#pragma once

#include "cuda_runtime.h"

#define EMULATED_CAPTURE_INFO cudaStreamGetCaptureInfo
#include "emulator/runtime_api.h"
