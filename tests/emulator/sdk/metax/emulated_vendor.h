#pragma once

#define EMULATED_MASK unsigned long long

namespace emulator {

constexpr int kWarpSize = 64;

}  // namespace emulator
