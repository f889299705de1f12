#pragma once

// No vendor's call takes an 8-bit float, so these work on its bits.

#include "backends/library/composer.h"

namespace hotops::library {

// As float32.
Value from_float8(const Value& x);

// The bits, as int8, of the nearest `dtype` to a float32. A finite one is clamped to its range,
// and any other gives NaN.
Value saturated_float8(const Value& x, DType dtype);

}  // namespace hotops::library
