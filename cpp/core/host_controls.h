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
// Whether this thread's calls run on the threads of the process's OpenMP runtime, if it has enough.
// Those spin for milliseconds after their work, on the cores that ours need. Gives the old setting.
bool borrow_openmp_threads(bool borrows);

// Instruction sets go by their names in HOTOPS_CPU_ISA, and the best is last.
const char* cpu_isa();
std::vector<std::string_view> supported_cpu_isas();
// For tests. Plans made earlier keep their kernels.
void set_cpu_isa(std::string_view name);

}  // namespace hotops
