#include "backends/cpu/backend.h"

#include <cstring>

#include "core/host_memory.h"

namespace hotops::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend() : Backend("cpu", "cpu", false) { register_backend(*this, {kDLCPU}); }

  std::shared_ptr<std::byte> allocate(Device, int64_t bytes) const override {
    return allocate_host(bytes);
  }

  void copy_bytes(void* to, const void* from, int64_t bytes, void*) const override {
    if (bytes != 0) std::memcpy(to, from, bytes);
  }
};

}  // namespace

// Never destroyed: other threads may still call while the process exits.
Backend& backend() {
  static Backend* const instance = new CpuBackend;
  return *instance;
}

}  // namespace hotops::cpu
