#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <variant>

#include "hotops/error.h"

namespace hotops {

// An integer stays exact, which matters for integer tensors.
using Scalar = std::variant<int64_t, double>;

// Nothing, a tensor, or one number for all of its elements.
using TensorOrScalar = std::variant<std::monostate, const DLTensor*, int64_t, double>;

}  // namespace hotops
