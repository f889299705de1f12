#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include "backends/cpu/threads.h"
#include "core/arithmetic.h"
#include "core/host_controls.h"
#include "hotops/error.h"

namespace hotops::cpu {
namespace {

int64_t cores_in_affinity() {
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return greater(1, std::thread::hardware_concurrency());
}

int64_t cores_in_quota(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? ceil_div(quota, period) : kMaxThreads;
}

int64_t cores_in_cgroup_v1() {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  return cores_in_quota(quota, period);
}

// A quota may sit on the process's own group or on any group above it.
int64_t cores_in_cgroup_v2() {
  std::string group;
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    if (line.starts_with("0::/")) group = line.substr(3);
  }
  int64_t cores = kMaxThreads;
  while (true) {
    int64_t quota = 0;  // stays 0 for "max"
    int64_t period = 0;
    std::ifstream("/sys/fs/cgroup" + group + "/cpu.max") >> quota >> period;
    cores = lesser(cores, cores_in_quota(quota, period));
    if (group.empty()) return cores;
    group.erase(group.rfind('/'));
  }
}

int default_thread_count() {
  if (const char* text = std::getenv("HOTOPS_NUM_THREADS"); text != nullptr && *text != '\0') {
    char* end = nullptr;
    const int64_t count = std::strtoll(text, &end, 10);
    if (*end != '\0' || count < 1 || count > kMaxThreads) {
      throw Error(ErrorKind::kValue, std::string("HOTOPS_NUM_THREADS is '") + text +
                                         "', expected 1 to " + std::to_string(kMaxThreads));
    }
    return static_cast<int>(count);
  }
  // OpenMP's variable may be a list, and a bad value is OpenMP's to report.
  if (const char* text = std::getenv("OMP_NUM_THREADS")) {
    const int64_t count = std::strtoll(text, nullptr, 10);
    if (count >= 1) return static_cast<int>(lesser(count, kMaxThreads));
  }
  return usable_cores();
}

std::atomic<int>& chosen() {
  static std::atomic<int> count{default_thread_count()};
  return count;
}

}  // namespace

int thread_count() { return chosen().load(std::memory_order_relaxed); }

void set_thread_count(int64_t count) {
  if (count < 1 || count > kMaxThreads) {
    throw Error(ErrorKind::kValue, "'n' is " + std::to_string(count) + ", expected 1 to " +
                                       std::to_string(kMaxThreads));
  }
  chosen().store(static_cast<int>(count), std::memory_order_relaxed);
}

}  // namespace hotops::cpu

int hotops::usable_cores() {
  return static_cast<int>(
      std::min({cpu::cores_in_affinity(), cpu::cores_in_cgroup_v1(), cpu::cores_in_cgroup_v2()}));
}

int hotops::max_num_threads() { return cpu::kMaxThreads; }
int hotops::get_num_threads() { return cpu::thread_count(); }
void hotops::set_num_threads(int64_t count) { cpu::set_thread_count(count); }
