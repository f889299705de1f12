#pragma once

#include "core/operand.h"

namespace hotops::device {

// A layout for packed blocks, on the current device. Its members are as those of Backend.
class BlockPacker {
 public:
  virtual int64_t packed_bytes(const Operand& packed) const = 0;
  virtual void pack(const Operand& packed, void* to, const Operand& source, const void* from,
                    void* stream) const = 0;
  virtual void unpack(const Operand& packed, const void* from, void* to, void* stream) const = 0;

 protected:
  ~BlockPacker() = default;
};

// Each family of back ends defines it. It is null for one that keeps a row-major copy.
const BlockPacker* block_packer();

}  // namespace hotops::device
