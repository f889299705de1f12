#pragma once

#include <bit>
#include <cstring>

#include "backends/device/conversion.h"
#include "core/schema.h"

namespace hotops::device {

// A number, or the element of dtype `from` that `given` points to on the host, converted as by
// `cast`. The result is in the low bits, and is 0 if neither is there.
inline uint64_t bits_as(DType to, const TensorOrNumber& given, DType from) {
  const Number& number = given.number;
  if (given.data != nullptr) {
    uint64_t bits = 0;
    std::memcpy(&bits, given.data, size_of(from));
    return Conversion::between(to, from)(bits);
  }
  if (number.kind == Number::Kind::kReal) {
    return Conversion::between(to, DType::kFloat64)(std::bit_cast<uint64_t>(number.real));
  }
  return Conversion::between(to, number.real < 0 ? DType::kInt64 : DType::kUInt64)(number.integer);
}

}  // namespace hotops::device
