#pragma once

namespace emulator {

// Kernels are C++17, which has no std::bit_cast.
template <class To, class From>
To bit_cast(From value) {
  return __builtin_bit_cast(To, value);
}

}  // namespace emulator
