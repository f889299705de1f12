#include "backends/device/backend.h"

#include "backends/device/block_packer.h"
#include "backends/device/retirement.h"
#include "backends/device/transfer.h"
#include "backends/device/workspace.h"
#include "core/plugins.h"

namespace hotops::device {
namespace {

// For a destructor, which can only leak if the device is gone.
template <class Body>
void try_on_device(int device, Body body) noexcept try {
  const DeviceScope scope(device);
  body();
} catch (const std::exception&) {
}

const BlockPacker* packer_of(const Operand& packed) {
  return packed.dtype == DType::kUInt8 ? block_packer() : nullptr;
}

class EventOrder final : public WorkOrder {
 public:
  explicit EventOrder(int device) : device_(device) {}

  void begin(void* stream) override {
    const DeviceScope scope(device_);
    if (last_ && identity_of(stream) != last_stream_) last_->hold_back(stream);
  }

  void end(void* stream) override {
    const DeviceScope scope(device_);
    last_ ? last_->record(stream) : void(last_.emplace(stream));
    last_stream_ = identity_of(stream);
  }

 private:
  int device_;
  std::optional<Event> last_;
  uint64_t last_stream_ = 0;
};

class DeviceBackend final : public Backend {
 public:
  DeviceBackend()
      : Backend(vendor().name, vendor().device_name,
                static_cast<DLDeviceType>(vendor().device_type), vendor().is_emulated) {}

  int device_count() const override { return device::device_count(); }

  std::shared_ptr<std::byte> allocate(Device device, int64_t bytes) const override {
    const DeviceScope scope(device.id);
    return {device::allocate(greater(bytes, 1)),
            [device](std::byte* memory) { try_on_device(device.id, [&] { release(memory); }); }};
  }

  std::shared_ptr<std::byte> lend_workspace(Device device, int64_t bytes,
                                            void* stream) const override {
    const DeviceScope scope(device.id);
    auto* workspace = new Workspace(bytes, stream);
    return {workspace->data(), [device, workspace](std::byte*) {
              try_on_device(device.id, [&] { delete workspace; });
            }};
  }

  void copy(const Operand& to, void* to_data, const Operand& from, const void* from_data,
            void* stream) const override {
    const DeviceScope scope(to.device.id);
    Transfer(to, from).run(to_data, from_data, stream);
  }

  int64_t packed_bytes(const Operand& packed) const override {
    const BlockPacker* const packer = packer_of(packed);
    return packer ? packer->packed_bytes(packed) : Backend::packed_bytes(packed);
  }

  void pack(const Operand& packed, void* to, const Operand& source, const void* from,
            void* stream) const override {
    const DeviceScope scope(packed.device.id);
    const BlockPacker* const packer = packer_of(packed);
    packer ? packer->pack(packed, to, source, from, stream)
           : Backend::pack(packed, to, source, from, stream);
  }

  void unpack(const Operand& packed, const void* from, void* to, void* stream) const override {
    const DeviceScope scope(packed.device.id);
    const BlockPacker* const packer = packer_of(packed);
    packer ? packer->unpack(packed, from, to, stream) : Backend::unpack(packed, from, to, stream);
  }

  void order_after(Device device, void* waiting, void* working) const override {
    const DeviceScope scope(device.id);
    Event(working).hold_back(waiting);
  }

  void wait_for(Device device, void* stream) const override {
    const DeviceScope scope(device.id);
    device::wait_for(stream);
  }

  bool is_capturing(Device device, void* stream) const override {
    const DeviceScope scope(device.id);
    return device::is_capturing(stream);
  }

  std::function<bool()> mark(Device device, void* stream) const override {
    const DeviceScope scope(device.id);
    return [event = std::make_shared<Event>(stream)] { return !event->is_pending(); };
  }

  std::unique_ptr<WorkOrder> new_work_order(Device device) const override {
    return std::make_unique<EventOrder>(device.id);
  }

  std::unique_ptr<DeviceGraph> capture(
      Device device, const std::function<void(void* stream)>& submit) const override {
    const DeviceScope scope(device.id);
    return capture_graph(submit);
  }

  void release_retired() const override { device::release_retired(); }
};

}  // namespace

// Never destroyed: other threads may still call while the process exits.
Backend& backend() {
  static Backend* const instance = new DeviceBackend;
  return *instance;
}

int device_of(const PlanRequest& request, bool takes_float64) {
  int device = 0;
  for (const Operand& operand : request.operands) {
    if (!operand || operand.device == kHost) continue;
    if (operand.dtype == DType::kFloat64 && !takes_float64) {
      fail(ErrorKind::kNotImplemented, operand.name, " has dtype float64, which the ",
           vendor().name, " back end lacks here, expected float32, float16 or bfloat16");
    }
    device = operand.device.id;
  }
  return device;
}

}  // namespace hotops::device

const hotops::Backend* hotops_backend() { return &hotops::device::backend(); }
