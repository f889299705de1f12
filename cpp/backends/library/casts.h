#pragma once

#include "backends/library/value.h"

namespace hotops::library {

// `cast`, between values of one shape and two dtypes. Throws for a pair that a vendor's calls
// cannot convert exactly.
void convert(const Value& to, const Value& from);

}  // namespace hotops::library
