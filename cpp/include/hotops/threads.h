#pragma once

#include <cstdint>

namespace hotops {

// The most threads that a CPU kernel uses. Results do not depend on it.
int get_num_threads();
void set_num_threads(int64_t count);

}  // namespace hotops
