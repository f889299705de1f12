#pragma once

#define __MUSA_ARCH__ 220

namespace emulator {

constexpr int kWarpSize = 128;

}  // namespace emulator
