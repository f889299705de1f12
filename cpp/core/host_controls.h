#pragma once

// What may be asked of the back end that runs on the host, which defines these.

#include <string_view>
#include <vector>

#include "hotops/threads.h"

namespace hotops {

// The most that `set_num_threads` takes.
int max_num_threads();
// The cores that the process's affinity and its cgroup's quota allow.
int usable_cores();

// Instruction sets go by their names in HOTOPS_CPU_ISA, and the best is last.
const char* cpu_isa();
std::vector<std::string_view> supported_cpu_isas();
// For tests. Plans made earlier keep their kernels.
void set_cpu_isa(std::string_view name);

}  // namespace hotops
