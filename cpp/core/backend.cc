#include "core/backend.h"

#include "core/plugins.h"

namespace hotops {

constinit std::array<std::atomic<const Backend*>, 256> backends_by_device_type{};

int64_t Backend::packed_bytes(const Operand& packed) const { return packed.extent.end; }

void Backend::pack(const Operand& packed, void* to, const Operand& source, const void* from,
                   void* stream) const {
  copy(packed, to, source, from, stream);
}

void Backend::unpack(const Operand& packed, const void* from, void* to, void* stream) const {
  copy(packed, to, packed, from, stream);
}

void Backend::add_planner(int op, int implementation, Planner planner) {
  planners_[op][implementation] = planner;
  defaults_[op] = static_cast<uint8_t>(implementations(op).front());
}

std::vector<int> Backend::implementations(int op) const {
  std::vector<int> indices;
  for (int index = 0; index < kMaxImplementations; ++index) {
    if (planners_[op][index] != nullptr) indices.push_back(index);
  }
  return indices;
}

void register_backend(const Backend& backend) {
  const Backend* holder = nullptr;
  if (!backends_by_device_type[backend.device_type()].compare_exchange_strong(holder, &backend)) {
    fail(ErrorKind::kRuntime, "the ", holder->name(),
         " back end already drives the DLPack device type of ", backend.name());
  }
}

std::vector<const Backend*> loaded_backends() {
  std::vector<const Backend*> loaded;
  for (const Backend* backend : backends_by_device_type) {
    if (backend != nullptr) loaded.push_back(backend);
  }
  return loaded;
}

const Backend* find_backend(std::string_view name) {
  if (name != device_type_name(kDLCPU)) load_backends();
  for (const Backend* backend : loaded_backends()) {
    if (name == backend->name() || name == backend->device_name()) return backend;
  }
  return nullptr;
}

const Backend& backend_for(Device device, ArgumentName name) {
  if (find_backend(device) == nullptr) load_backends();
  const Backend* backend = find_backend(device);
  if (backend == nullptr) refuse_device_without_backend(name, device);
  if (device.id < 0 || device.id >= backend->device_count()) {
    fail(ErrorKind::kValue, name, " is on ", device, ", expected a device number below ",
         backend->device_count());
  }
  return *backend;
}

}  // namespace hotops
