#pragma once

#include "core/backend.h"

namespace hotops::cpu {

Backend& backend();

}  // namespace hotops::cpu
