#pragma once

// What an operator's plan is built on.

#include "backends/device/backend.h"
#include "backends/simt/runtime.h"
