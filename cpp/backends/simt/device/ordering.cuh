#pragma once

#include "backends/simt/device/dialect.cuh"

namespace hotops::simt {

// An unsigned integer that orders as the float with these bits does. Both zeros give `sign`.
template <class Bits>
__device__ inline Bits level_of_float(Bits bits, Bits sign) {
  return (bits & sign) != 0 ? sign - (bits ^ sign) : sign + bits;
}

template <class Bits>
__device__ inline Bits float_of_level(Bits level, Bits sign) {
  return level < sign ? (sign - level) | sign : level - sign;
}

// The same with NaN highest, or of an integer if `infinity` is 0.
template <class Bits>
__device__ inline uint64_t level_of(Bits bits, Bits sign, Bits infinity) {
  if (infinity == 0) return bits ^ sign;
  return (bits & ~sign) > infinity ? ~uint64_t{0} : level_of_float(bits, sign);
}

}  // namespace hotops::simt
