#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/plan_cache.h"
#include "core/schema.h"

namespace hotops {

// What a back end decided from a call's metadata. It is immutable, so threads may share it.
class Plan {
 public:
  virtual ~Plan() = default;
  virtual void run(const Frame& frame) const = 0;
  // Whether running takes long enough to be worth releasing the GIL. On a device, that is whether
  // it may wait or read anything on the host, so such a plan is also kept out of device graphs.
  virtual bool is_long() const = 0;
  // Whether the device may still use the call's host memory when `run` returns.
  virtual bool leaves_host_in_use(const Frame&) const { return false; }
  // Which kernel it chose, where there is a choice. The text is never freed.
  virtual std::string_view kernel_name() const { return {}; }
};

using Planner = std::unique_ptr<Plan> (*)(const PlanRequest&);

// Work that a vendor's runtime has captured, and submits in one call.
class DeviceGraph {
 public:
  virtual ~DeviceGraph() = default;
  virtual void launch(void* stream) const = 0;
};

// Keeps pieces of work that use the same memory in order, whichever streams they go to.
class WorkOrder {
 public:
  virtual ~WorkOrder() = default;
  virtual void begin(void* stream) = 0;
  virtual void end(void* stream) = 0;
};

// A ValueError that another implementation, such as PyTorch's, may put right.
class UnknownImplementation : public Error {
 public:
  explicit UnknownImplementation(const std::string& message) : Error(ErrorKind::kValue, message) {}
};

constexpr int kMaxImplementations = 16;
constexpr int kTorchImplementation = 8;

class Backend {
 public:
  Backend(const char* name, const char* device_name, DLDeviceType device_type, bool is_emulated)
      : name_(name),
        device_name_(device_name),
        device_type_(device_type),
        is_emulated_(is_emulated) {}
  virtual ~Backend() = default;

  const char* name() const { return name_; }
  const char* device_name() const { return device_name_; }
  DLDeviceType device_type() const { return device_type_; }
  bool is_emulated() const { return is_emulated_; }
  bool has_streams() const { return device_type_ != kDLCPU; }

  // Throws, saying why, if there is none.
  virtual int device_count() const { return 1; }

  // Uninitialised, and aligned to at least 64 bytes.
  virtual std::shared_ptr<std::byte> allocate(Device device, int64_t bytes) const = 0;
  // The same, for the work that goes to `stream` while it is held.
  virtual std::shared_ptr<std::byte> lend_workspace(Device device, int64_t bytes,
                                                    void* /*stream*/) const {
    return allocate(device, bytes);
  }

  // Between tensors of one shape, dtype and device that have elements and share none.
  virtual void copy(const Operand& to, void* to_data, const Operand& from, const void* from_data,
                    void* stream) const = 0;

  // How it lays out a packed weight: by default, as a row-major copy. The last two are only for
  // one that has elements, and `unpack` writes a row-major tensor.
  virtual int64_t packed_bytes(const Operand& packed) const;
  virtual void pack(const Operand& packed, void* to, const Operand& source, const void* from,
                    void* stream) const;
  virtual void unpack(const Operand& packed, const void* from, void* to, void* stream) const;

  // Makes later work on `waiting` follow the work that `working` has now.
  virtual void order_after(Device, void* /*waiting*/, void* /*working*/) const {}
  virtual void wait_for(Device, void* /*stream*/) const {}
  virtual bool is_capturing(Device, void* /*stream*/) const { return false; }
  // Gives a test, which never waits, of whether the work that `stream` has now is done.
  virtual std::function<bool()> mark(Device, void* /*stream*/) const {
    return [] { return true; };
  }

  virtual std::unique_ptr<WorkOrder> new_work_order(Device) const { return nullptr; }

  // Captures, without running it, the work that `submit` gives to the stream that it is handed.
  // Null if the back end has no graphs.
  virtual std::unique_ptr<DeviceGraph> capture(
      Device, const std::function<void(void* stream)>& /*submit*/) const {
    return nullptr;
  }

  // Frees what dropped plans left behind for work that was not yet done.
  virtual void release_retired() const {}

  // Only while its library loads.
  void add_planner(int op, int implementation, Planner planner);

  Planner planner(int op, int implementation) const { return planners_[op][implementation]; }
  int default_implementation(int op) const { return defaults_[op]; }
  std::vector<int> implementations(int op) const;

 private:
  const char* name_;
  const char* device_name_;
  DLDeviceType device_type_;
  bool is_emulated_;
  uint8_t defaults_[kOperatorPlaces] = {};
  Planner planners_[kOperatorPlaces][kMaxImplementations] = {};
};

// DLPack's device codes do not name a vendor, so a back end claims one when it loads. It must
// live as long as the process. Throws if the code is taken.
void register_backend(const Backend& backend);

std::vector<const Backend*> loaded_backends();

extern std::array<std::atomic<const Backend*>, 256> backends_by_device_type;

inline const Backend* find_backend(Device device) {
  return backends_by_device_type[device.type].load(std::memory_order_acquire);
}

// These two load the other back ends if they must.

// By its own name or by its devices'. Null if it is not there.
const Backend* find_backend(std::string_view name);

// Throws if no back end drives the device that the argument is on.
const Backend& backend_for(Device device, ArgumentName name);

// Adapts a Kernel, which is built from an Op::Spec and runs on Op::Args.
template <class Op, class Kernel>
class KernelPlan final : public Plan {
 public:
  explicit KernelPlan(const PlanRequest& request) : kernel_(Op::spec_of(request)) {}
  void run(const Frame& frame) const override { kernel_.run(Op::args_of(frame)); }
  bool is_long() const override { return kernel_.is_long(); }
  std::string_view kernel_name() const override {
    if constexpr (requires { kernel_.name(); }) return kernel_.name();
    return {};
  }

 private:
  Kernel kernel_;
};

// One of these at namespace scope registers a kernel as its library loads.
template <class Op, class Kernel>
struct Registration {
  explicit Registration(Backend& backend, int implementation = 0) {
    backend.add_planner(Op::schema.id, implementation,
                        [](const PlanRequest& request) -> std::unique_ptr<Plan> {
                          return std::make_unique<KernelPlan<Op, Kernel>>(request);
                        });
  }
};

}  // namespace hotops
