#pragma once

namespace emulator {

constexpr int kWarpSize = 64;

}  // namespace emulator
