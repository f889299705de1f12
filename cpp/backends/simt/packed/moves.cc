#include "backends/simt/packed/moves.h"

#include "backends/simt/layout/axes.h"
#include "ops/pack.h"

namespace hotops::simt::packed {
namespace {

ops::BlockLayout source_layout(const Operand& packed) {
  return ops::layout_of(*ops::format_of(packed.packing));
}

constexpr bool are_all_read() {
  for (int i = 0; i < ops::kBlockFormatCount; ++i) {
    const auto format = static_cast<ops::BlockFormat>(i);
    const ops::BlockLayout layout = ops::layout_of(format);
    const Format f = Format::of(format);
    const bool is_plain =
        f.codes == ops::CodeKind::kInteger && (f.low_bits == 2 || f.low_bits == 4);
    const int whole_bits = f.codes == ops::CodeKind::kListed ? 4 : 8;
    if (is_plain ? f.high_bits > 2 : f.high_bits != 0 || f.low_bits != whole_bits) return false;
    const int pieces = layout.length / kPieceLength;
    if (layout.length % kPieceLength != 0 || (pieces & (pieces - 1)) != 0) return false;
    if (f.minor_bytes > 2 || f.record_bytes > kMostRecordBytes) return false;
  }
  return true;
}
static_assert(are_all_read(), "a format has codes or scales that pieces.cuh does not read");

}  // namespace

Panels panels_of(const Operand& packed) {
  const ops::BlockLayout layout = source_layout(packed);
  Panels panels{};
  const Format& f = panels.format = Format::of(*ops::format_of(packed.packing));
  panels.rows = packed.shape[-2];
  panels.pieces = packed.shape[-1] / layout.bytes * (layout.length / kPieceLength);
  panels.records = ceil_div(panels.pieces, kRecordPieces);
  panels.panel_bytes = panels.records * f.codes_at + panels.pieces * f.piece_bytes;
  panels.last_record_bytes = panels.panel_bytes - (panels.records - 1) * f.record_bytes;
  panels.matrix_bytes = ceil_div(panels.rows, kPanelRows) * panels.panel_bytes;
  return panels;
}

void pack(const Operand& packed, void* to, const Operand& source, const void* from, void* stream) {
  const Shape strides = byte_strides(source, 3);
  PackParams p{.panels = static_cast<char*>(to),
               .source = static_cast<const uint8_t*>(from),
               .packed = panels_of(packed),
               .layout = source_layout(packed),
               .records = packed.rank() == 3 ? packed.shape[0] : 1,
               .expert_stride = strides[0],
               .row_stride = strides[1],
               .byte_stride = strides[2]};
  p.records *= ceil_div(p.packed.rows, kPanelRows) * p.packed.records;
  Launch(pack_kernel(), kMoveThreads)(p.records, stream, p);
}

RowUnpacking::RowUnpacking(const Operand& out, const Operand& packed, const Operand* indices)
    : launch_(unpack_kernel(), kMoveThreads) {
  if (out.empty()) return;
  UnpackParams& p = params_;
  p.packed = panels_of(packed);
  p.layout = source_layout(packed);
  p.index_dtype = indices != nullptr ? indices->dtype : DType::kNone;
  p.row_bytes = out.shape[-1];
  p.byte_stride = out.strides[-1];
  p.row_blocks = Divisor::of(ceil_div(p.row_bytes, kMoveThreads));
  p.block_bytes = Divisor::of(p.layout.bytes);
  const int rank = out.rank() - 1;
  const Shape out_strides = byte_strides(out, rank, 1);
  p.rows = Axes::row_major(out.shape.first(rank),
                           {out_strides, indices ? byte_strides(*indices, rank) : out_strides})
               .map<2>();
}

void RowUnpacking::run(void* out, const void* panels, const void* indices, void* stream) const {
  UnpackParams p = params_;
  p.out = static_cast<uint8_t*>(out);
  p.panels = static_cast<const char*>(panels);
  p.indices = static_cast<const char*>(indices);
  launch_(p.rows.count * p.row_blocks.value, stream, p);
}

Dequantizing::Dequantizing(const Operand& packed, int64_t rows, DType dtype)
    : launch_(dequantize_kernel(), kMoveThreads) {
  DequantizeParams& p = params_;
  p.dtype = dtype;
  p.packed = panels_of(packed);
  p.packed.rows = rows;
  p.panel_blocks = Divisor::of(ceil_div(p.packed.records, kDequantizedRecords));
  p.blocks = ceil_div(rows, kPanelRows) * p.panel_blocks.value;
}

void Dequantizing::run(const void* panels, void* out, void* stream) const {
  DequantizeParams p = params_;
  p.out = static_cast<char*>(out);
  p.panels = static_cast<const char*>(panels);
  launch_(p.blocks, stream, p);
}

}  // namespace hotops::simt::packed
