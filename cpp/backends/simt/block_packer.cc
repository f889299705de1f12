#include "backends/device/block_packer.h"

#include "backends/simt/packed/moves.h"

namespace hotops::simt::packed {
namespace {

class Packer final : public BlockPacker {
 public:
  int64_t packed_bytes(const Operand& packed) const override {
    const Panels panels = panels_of(packed);
    return panels.matrix_bytes * (packed.rank() == 3 ? packed.shape[0] : 1);
  }

  void pack(const Operand& packed, void* to, const Operand& source, const void* from,
            void* stream) const override {
    packed::pack(packed, to, source, from, stream);
  }

  void unpack(const Operand& packed, const void* from, void* to, void* stream) const override {
    RowUnpacking(packed, packed, nullptr).run(to, from, nullptr, stream);
  }
};

constinit const Packer packer;

}  // namespace
}  // namespace hotops::simt::packed

const hotops::device::BlockPacker* hotops::device::block_packer() { return &simt::packed::packer; }
