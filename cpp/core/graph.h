#pragma once

#include <memory>
#include <vector>

#include "core/recorded_call.h"

namespace hotops {

// Calls on the host and on at most one device, which run again in their order.
class Graph {
 public:
  // Each stretch of calls that their device can capture becomes one of its graphs. The rest, which
  // wait or read the host, stay plans. So a replay does what the calls would, on every back end.
  explicit Graph(std::vector<RecordedCall> calls);

  const std::vector<RecordedCall>& calls() const { return calls_; }
  // The host, if no call is on a device.
  Device device() const { return device_; }
  bool is_long() const { return is_long_; }

  // A failure names its call. Those before it have run, and those after it have not. One thread
  // may replay at a time. On the device, a replay follows the last one, whichever stream that had.
  void replay(void* stream) const;

 private:
  struct Stretch {
    size_t begin;
    size_t end;
    bool waits_first;
    std::unique_ptr<DeviceGraph> captured;  // may be null
  };

  template <class Body>
  void for_each_call(size_t begin, size_t end, Body body) const;
  void run_unobserved(size_t begin, size_t end, void* stream) const;
  void replay_stretches(bool takes_graphs, void* stream) const;
  void replay_observed(const Stretch& stretch, bool launches, void* stream) const;

  std::vector<RecordedCall> calls_;
  std::vector<Stretch> stretches_;    // after the calls, so that graphs go before their plans
  std::unique_ptr<WorkOrder> order_;  // null on the host
  Device device_ = kHost;
  bool is_long_;
};

}  // namespace hotops
