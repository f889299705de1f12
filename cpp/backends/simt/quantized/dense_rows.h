#pragma once

#include <optional>

#include "backends/device/strides.h"
#include "backends/device/transfer.h"
#include "backends/device/workspace.h"
#include "backends/simt/kernels/fill.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/axes.h"
#include "backends/simt/layout/units.h"
#include "backends/simt/quantized/storage.h"

namespace hotops::simt::quantized {

// Kernels read dense, aligned rows of whole pieces. This copies any other tensor to workspace, and
// pads rows of floats with zeros.
class DenseRows {
 public:
  // `format` matters only for blocks.
  explicit DenseRows(const Operand& tensor, BlockFormat format = {}) : layout_(tensor) {
    const bool has_blocks = tensor.dtype == DType::kUInt8;
    const int64_t length = tensor.shape[-1];
    const int64_t padded = has_blocks ? length : round_up(length, kPieceValues);
    if (has_blocks && tensor.is_packed()) return;
    const bool is_aligned =
        has_aligned_rows(tensor, has_blocks ? alignment_of(format) : kPackBytes);
    if (tensor.empty() || (is_aligned && padded == length)) return;

    Operand source = without_repeats(tensor);
    source.shape[-1] = padded;
    layout_.describe_new(tensor.dtype, source.shape);
    bytes_ = layout_.extent.end;
    source.shape[-1] = layout_.shape[-1] = length;
    copy_.emplace(layout_, source);
    layout_.shape = tensor.shape;
    if (padded != length) fill_.emplace(fill_kernel(), kUnitThreads);
  }

  // The tensor as kernels get it.
  const Operand& layout() const { return layout_; }

  // Its address, for the work that is submitted while this lives.
  class Held {
   public:
    Held(const DenseRows& rows, const void* tensor, void* stream)
        : workspace_(rows.bytes_, stream), data_(static_cast<const char*>(tensor)) {
      if (!rows.copy_) return;
      if (rows.fill_) rows.clear(workspace_.data(), stream);
      rows.copy_->run(workspace_.data(), tensor, stream);
      data_ = reinterpret_cast<const char*>(workspace_.data());
    }

    const char* data() const { return data_; }

   private:
    Workspace workspace_;
    const char* data_;
  };

 private:
  void clear(std::byte* copy, void* stream) const {
    const FillParams zeros{.out = reinterpret_cast<char*>(copy),
                           .value = nullptr,
                           .bits = 0,
                           .conversion = Conversion::between(DType::kUInt8, DType::kUInt8),
                           .run_bytes = bytes_,
                           .windows = Divisor::of(bytes_ / FillParams::kWindowBytes),
                           .runs = Axes::row_major({}, {}).map<1>()};
    (*fill_)(blocks_for_units(zeros.windows.value), stream, zeros);
  }

  Operand layout_;
  int64_t bytes_ = 0;
  std::optional<Transfer> copy_;
  std::optional<Launch<FillParams>> fill_;
};

}  // namespace hotops::simt::quantized
