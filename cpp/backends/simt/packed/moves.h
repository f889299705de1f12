#pragma once

// The launches that take blocks into the layout of layout.h, and out of it.

#include "backends/simt/launch.h"
#include "backends/simt/packed/move_kernels.h"
#include "core/operand.h"

namespace hotops::simt::packed {

// Packed floats are a row-major copy.
inline bool is_in_panels(const Operand& weight) {
  return weight.is_packed() && weight.dtype == DType::kUInt8;
}

Panels panels_of(const Operand& packed);

void pack(const Operand& packed, void* to, const Operand& source, const void* from, void* stream);

// Writes the rows of blocks that `indices` name, or without them all.
class RowUnpacking {
 public:
  RowUnpacking(const Operand& out, const Operand& packed, const Operand* indices);

  void run(void* out, const void* panels, const void* indices, void* stream) const;

 private:
  Launch<UnpackParams> launch_;
  UnpackParams params_{};
};

// Writes the values of `rows` from the start of a panel on, as a row-major matrix.
class Dequantizing {
 public:
  Dequantizing(const Operand& packed, int64_t rows, DType dtype);

  void run(const void* panels, void* out, void* stream) const;

 private:
  Launch<DequantizeParams> launch_;
  DequantizeParams params_{};
};

}  // namespace hotops::simt::packed
