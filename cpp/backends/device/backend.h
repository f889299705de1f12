#pragma once

#include "backends/device/runtime.h"
#include "core/backend.h"

namespace hotops::device {

Backend& backend();

// The device that a call runs on. Throws if a tensor there is float64 and may not be.
int device_of(const PlanRequest& request, bool takes_float64);

// Adapts a Kernel, which is built from an Op::Spec and runs on Op::Args, both with the tensors'
// device current. It may declare `kTakesFloat64`, and Plan's `is_long` and `leaves_host_in_use`.
template <class Op, class Kernel>
class DevicePlan final : public Plan {
 public:
  static std::unique_ptr<Plan> make(const PlanRequest& request) {
    const int device = device_of(request, requires { Kernel::kTakesFloat64; });
    const DeviceScope scope(device);
    return std::make_unique<DevicePlan>(request, device);
  }

  DevicePlan(const PlanRequest& request, int device)
      : device_(device), kernel_(Op::spec_of(request)) {}

  void run(const Frame& frame) const override {
    const DeviceScope scope(device_);
    kernel_.run(Op::args_of(frame));
  }

  bool is_long() const override {
    if constexpr (requires { kernel_.is_long(); }) return kernel_.is_long();
    return false;
  }

  std::string_view kernel_name() const override {
    if constexpr (requires { kernel_.name(); }) return kernel_.name();
    return {};
  }

  bool leaves_host_in_use(const Frame& frame) const override {
    if constexpr (requires { &Kernel::leaves_host_in_use; }) {
      return kernel_.leaves_host_in_use(Op::args_of(frame));
    }
    return false;
  }

 private:
  int device_;
  Kernel kernel_;
};

// One of these at namespace scope registers a kernel as its library loads.
template <class Op, class Kernel>
struct DeviceRegistration {
  explicit DeviceRegistration(int implementation = 0) {
    backend().add_planner(Op::schema.id, implementation, DevicePlan<Op, Kernel>::make);
  }
};

// As Backend::capture, on the current device.
std::unique_ptr<DeviceGraph> capture_graph(const std::function<void(void* stream)>& submit);

}  // namespace hotops::device
