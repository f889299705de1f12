#include "backends/simt/quantized/own_product.h"

#include <bit>
#include <utility>

#include "backends/simt/layout/axes.h"
#include "backends/simt/packed/moves.h"
#include "backends/simt/product/few_rows_kernel.h"
#include "backends/simt/product/steps.h"
#include "backends/simt/quantized/arrangement.h"

namespace hotops::simt::quantized {
namespace {

constexpr int kLongestBand = 16;

// For the kernels that are not pipelined, by the rows that an expert can expect.
int tile_rows_for(const OwnProduct::Operands& operands) {
  const int64_t rows = operands.input.shape.first(operands.input.rank() - 1).count();
  if (!operands.offsets) return rows == 1 ? 1 : kFewRows;
  const int64_t experts = operands.weights.shape[0];
  return rows <= 2 * experts ? 1 : rows <= 2 * kFewRows * experts ? kFewRows : kTileRows;
}

}  // namespace

bool OwnProduct::is_pipelined(const Operands& operands) {
  return has_tensor_cores(operands.input.dtype, device_limits().generation) &&
         (operands.weights.dtype != DType::kUInt8 || operands.weights.is_packed());
}

bool OwnProduct::finishes(const Operands& operands) {
  if (!packed::is_in_panels(operands.weights)) return is_pipelined(operands);
  if (!is_pipelined(operands)) return tile_rows_for(operands) <= kFewRows;
  const ops::Epilogue& epilogue = operands.epilogue;
  return epilogue.gate == ops::Gate::kNone || epilogue.out.shape[-1] % packed::kPanelRows == 0;
}

OwnProduct::OwnProduct(const Operands& operands, BlockFormat format)
    : input_(operands.input), weights_(operands.weights, format) {
  if (operands.epilogue.out.empty()) return;
  describe(operands, format);
  cover(choose_kernel(operands), static_cast<bool>(operands.offsets));
}

void OwnProduct::describe(const Operands& operands, BlockFormat format) {
  const Operand &input = input_.layout(), &weights = weights_.layout();
  const Operand &out = operands.epilogue.out, &residual = *operands.epilogue.residual;
  const Shape residual_strides = element_strides(residual, out.rank());
  const Shape weight_strides = byte_strides(weights, 2, 1);
  Shape bias_strides = element_strides(operands.bias, out.rank());
  ProductParams& p = params_;
  if (operands.offsets) p.bias_expert_stride = std::exchange(bias_strides[0], 0);
  p.dtype = input.dtype;
  p.out_dtype = out.dtype;
  p.bias_dtype = operands.bias.dtype;
  p.residual_dtype = residual.dtype;
  p.gate = operands.epilogue.gate;
  p.has_out_packs = has_aligned_rows(out, kPackBytes);
  p.storage = Storage::of(weights.dtype, format);
  p.n = weights.shape[-2];
  p.columns = out.shape[-1];
  p.pieces = ceil_div(input.shape[-1], kPieceValues);
  p.rows = Axes::row_major(
               out.shape.first(out.rank() - 1),
               {byte_strides(input, input.rank()), bias_strides, out.strides, residual_strides})
               .map<kRowPlaces>();
  p.expert_stride = weight_strides[0];
  p.weight_stride = weight_strides[1];
  p.bias_stride = bias_strides[-1];
  p.residual_stride = residual_strides[-1];
  p.out_stride = out.strides[-1];
  p.offsets = Strided::of(operands.offsets);
  p.experts = operands.offsets ? weights.shape[0] : 1;
  p.is_in_panels = packed::is_in_panels(operands.weights);
  if (p.is_in_panels) {
    p.panels = packed::panels_of(operands.weights);
    p.expert_stride = p.panels.matrix_bytes;
    p.storage.gap = kOctet;
  }
}

OwnProduct::Tile OwnProduct::choose_kernel(const Operands& operands) {
  ProductParams& p = params_;
  if (is_pipelined(operands)) {
    const PipelinedBlock block = arrange_pipelined(p, static_cast<bool>(operands.offsets));
    multiply_ = {pipelined_kernel(p.dtype, p.is_in_panels, block.tile_rows), block.threads,
                 block.shared_bytes};
    launch_blocks_ = device_limits().max_blocks;
    name_ = block.tile_rows <= kLeastRows ? "pipelined_rows" : "pipelined_tiles";
    return {block.tile_rows, block.weights};
  }
  int rows = tile_rows_for(operands);
  if (rows == kTileRows) {
    const bool is_fast = has_tensor_cores(p.dtype, device_limits().generation);
    multiply_ = {is_fast ? tensor_core_kernel(p.dtype) : tile_kernel(), kTileThreads};
    name_ = is_fast ? "tensor_tiles" : "tiles";
    return {rows, kWideTileColumns};
  }
  if (p.is_in_panels) {
    multiply_ = {packed_rows_kernel(rows), kPackedRowsThreads};
    name_ = "packed_rows";
    return {rows, arrange_packed_rows(p, rows)};
  }
  if (p.storage.has_blocks() && !has_few_rows_kernel(p.storage.format)) rows = 1;
  p.width = product::few_rows_width(
      ceil_div(p.rows.count, rows) * ceil_div(p.n, product::kTileColumns), p.pieces);
  multiply_ = {few_rows_kernel(p.storage, rows), product::kFewRowsThreads};
  name_ = "few_rows";
  return {rows, product::kFewRowsThreads / p.width * product::kTileColumns};
}

void OwnProduct::cover(Tile tile, bool has_offsets) {
  ProductParams& p = params_;
  p.tile_rows_log2 = std::countr_zero<unsigned>(tile.rows);
  p.row_tiles = ceil_div(p.rows.count, tile.rows);
  if (has_offsets && tile.rows > 1) {
    // Each offset may cut one tile in two.
    p.row_tiles = lesser(p.row_tiles + p.experts + 1, p.rows.count);
    listed_bytes_ = p.row_tiles * sizeof(RowTile);
    list_ = {listing_kernel(), kListingThreads};
  }
  p.band_log2 = std::bit_width<uint64_t>(lesser(p.row_tiles, kLongestBand) - 1);
  p.column_tiles = Divisor::of(ceil_div(p.n, tile.weights));
  p.blocks = round_up(p.row_tiles, 1 << p.band_log2) * p.column_tiles.value;
}

void OwnProduct::run(const Pointers& given, void* stream) const {
  if (params_.blocks == 0) return;
  const Workspace listed(listed_bytes_, stream);
  const DenseRows::Held input(input_, given.input, stream),
      weights(weights_, given.weights, stream);
  ProductParams p = params_;
  p.input = input.data();
  p.weights = weights.data();
  p.bias = given.bias;
  p.residual = p.residual_dtype == DType::kNone ? nullptr : given.residual;
  p.out = given.out;
  p.offsets.bind(given.offsets);
  if (listed_bytes_ != 0) {
    p.listed = reinterpret_cast<RowTile*>(listed.data());
    list_(ceil_div(p.row_tiles, kListingThreads), stream, p);
  }
  for (; p.first_block < p.blocks; p.first_block += launch_blocks_) {
    multiply_(p.blocks - p.first_block, stream, p);
  }
}

}  // namespace hotops::simt::quantized
