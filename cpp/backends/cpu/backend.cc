#include "backends/cpu/backend.h"

#include "backends/cpu/rows/strided_copy.h"
#include "core/host_memory.h"

namespace hotops::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend() : Backend("cpu", "cpu", kDLCPU, false) { register_backend(*this); }

  std::shared_ptr<std::byte> allocate(Device, int64_t bytes) const override {
    return allocate_host(bytes);
  }

  void copy(const Operand& to, void* to_data, const Operand& from, const void* from_data,
            void*) const override {
    const StridedCopy copy(to.shape, to.dtype, byte_strides(to, to.rank()),
                           byte_strides(from, to.rank()));
    copy.run(to_data, from_data, copy.effort().threads());
  }
};

}  // namespace

// Never destroyed: other threads may still call while the process exits.
Backend& backend() {
  static Backend* const instance = new CpuBackend;
  return *instance;
}

}  // namespace hotops::cpu
