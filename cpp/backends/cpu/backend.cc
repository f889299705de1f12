#include "backends/cpu/backend.h"

#include "backends/cpu/ops/weight_form.h"
#include "backends/cpu/rows/strided_copy.h"
#include "core/host_memory.h"

namespace hotops::cpu {
namespace {

int64_t matrices_in(const Operand& weight) { return weight.rank() == 3 ? weight.shape[0] : 1; }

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

  int64_t packed_bytes(const Operand& packed) const override {
    int64_t bytes = cpu::packed_bytes(form_of(packed));
    if (__builtin_mul_overflow(bytes, matrices_in(packed), &bytes)) throw std::bad_alloc();
    return bytes;
  }

  void pack(const Operand& packed, void* to, const Operand& source, const void* from,
            void*) const override {
    const WeightForm form = form_of(packed);
    const Shape strides = byte_strides(source, 3);
    for (int64_t i = 0; i < matrices_in(packed); ++i) {
      pack_weight(form, static_cast<const std::byte*>(from) + i * strides[0], strides[1],
                  strides[2], static_cast<std::byte*>(to) + i * cpu::packed_bytes(form));
    }
  }

  void unpack(const Operand& packed, const void* from, void* to, void*) const override {
    const WeightForm form = form_of(packed);
    for (int64_t i = 0; i < matrices_in(packed); ++i) {
      unpack_rows(form, static_cast<const std::byte*>(from) + i * cpu::packed_bytes(form), 0,
                  form.outputs, static_cast<std::byte*>(to) + i * byte_strides(packed, 3)[0]);
    }
  }
};

}  // namespace

// Never destroyed: other threads may still call while the process exits.
Backend& backend() {
  static Backend* const instance = new CpuBackend;
  return *instance;
}

}  // namespace hotops::cpu
