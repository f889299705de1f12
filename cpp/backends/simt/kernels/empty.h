#pragma once

#include "backends/simt/kernel.h"

namespace hotops::simt {

struct NoParams {};

Kernel<NoParams> empty_kernel();

}  // namespace hotops::simt
