#pragma once

#define __CUDA_ARCH__ 800
#define EMULATED_MASK unsigned

namespace emulator {

constexpr int kWarpSize = 32;

}  // namespace emulator
