#pragma once

#include <optional>

#include "backends/device/transfer.h"
#include "backends/device/workspace.h"
#include "backends/simt/kernels/fill.h"
#include "backends/simt/launch.h"
#include "backends/simt/quantized/storage.h"

namespace hotops::simt::quantized {

// Kernels read dense, aligned rows of whole pieces. This copies any other tensor to workspace, and
// pads rows of floats with zeros.
class DenseRows {
 public:
  // `format` matters only for blocks.
  explicit DenseRows(const Operand& tensor, BlockFormat format = {});

  // The tensor as kernels get it.
  const Operand& layout() const { return layout_; }

  // Its address, for the work that is submitted while this lives.
  class Held {
   public:
    Held(const DenseRows& rows, const void* tensor, void* stream);

    const char* data() const { return data_; }

   private:
    Workspace workspace_;
    const char* data_;
  };

 private:
  void clear(std::byte* copy, void* stream) const;

  Operand layout_;
  int64_t bytes_ = 0;
  std::optional<Transfer> copy_;
  std::optional<Launch<FillParams>> fill_;
};

}  // namespace hotops::simt::quantized
