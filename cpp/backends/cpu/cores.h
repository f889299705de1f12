#pragma once

namespace hotops::cpu {

// The cores that the process's affinity and its cgroup's quota allow.
int usable_cores();

}  // namespace hotops::cpu
