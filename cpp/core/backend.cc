#include "core/backend.h"

#include <algorithm>

namespace hotops {

constinit std::array<std::atomic<const Backend*>, 256> backends_by_device_type{};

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

void register_backend(const Backend& backend, std::initializer_list<DLDeviceType> device_types) {
  for (DLDeviceType type : device_types) backends_by_device_type[type].store(&backend);
}

std::vector<const Backend*> loaded_backends() {
  std::vector<const Backend*> loaded;
  for (const Backend* backend : backends_by_device_type) {
    if (backend != nullptr && std::ranges::count(loaded, backend) == 0) loaded.push_back(backend);
  }
  return loaded;
}

const Backend* find_backend(std::string_view name) {
  for (const Backend* backend : loaded_backends()) {
    if (name == backend->name() || name == backend->device_name()) return backend;
  }
  return nullptr;
}

const Backend& backend_for(Device device, ArgumentName name) {
  const Backend* backend = find_backend(device);
  if (backend == nullptr) {
    fail(ErrorKind::kNotImplemented, name, " is on ", device,
         ", for which this build has no back end");
  }
  return *backend;
}

}  // namespace hotops
