#include "backends/simt/quantized/own_product.h"

#include <bit>

#include "backends/simt/layout/axes.h"
#include "backends/simt/product/few_rows_kernel.h"
#include "backends/simt/product/steps.h"

namespace hotops::simt::quantized {
namespace {

constexpr int kLongestBand = 16;

// By the rows that an expert can expect.
int tile_rows_for(int64_t rows, int64_t experts) {
  return rows <= 2 * experts ? 1 : rows <= 2 * kFewRows * experts ? kFewRows : kTileRows;
}

}  // namespace

OwnProduct::OwnProduct(const Operands& operands, BlockFormat format)
    : input_(operands.input), weights_(operands.weights, format) {
  describe(operands, format);
  if (!operands.out.empty()) choose_tiles(static_cast<bool>(operands.offsets));
}

void OwnProduct::describe(const Operands& operands, BlockFormat format) {
  const Operand &input = input_.layout(), &weights = weights_.layout(), &out = operands.out;
  const Shape bias_strides = element_strides(operands.bias, out.rank());
  const Shape weight_strides = byte_strides(weights, 2, 1);
  ProductParams& p = params_;
  p.dtype = input.dtype;
  p.out_dtype = out.dtype;
  p.bias_dtype = operands.bias.dtype;
  p.storage = Storage::of(weights.dtype, format);
  p.n = out.shape[-1];
  p.pieces = ceil_div(input.shape[-1], kPieceValues);
  p.rows = Axes::row_major(out.shape.first(out.rank() - 1),
                           {byte_strides(input, input.rank()), bias_strides, out.strides})
               .map<3>();
  p.expert_stride = weight_strides[0];
  p.weight_stride = weight_strides[1];
  p.bias_stride = bias_strides[-1];
  p.out_stride = out.strides[-1];
  p.offsets = Strided::of(operands.offsets);
  p.experts = operands.offsets ? weights.shape[0] : 1;
}

void OwnProduct::choose_tiles(bool has_offsets) {
  ProductParams& p = params_;
  const int64_t rows = p.rows.count;
  const int tile_rows = has_offsets ? tile_rows_for(rows, p.experts) : rows == 1 ? 1 : kFewRows;
  p.tile_rows_log2 = std::countr_zero<unsigned>(tile_rows);
  p.row_tiles = ceil_div(rows, tile_rows);
  if (has_offsets && tile_rows > 1) {
    // Each offset may cut one tile in two.
    p.row_tiles += p.experts + 1;
    listed_bytes_ = p.row_tiles * sizeof(RowTile);
    list_ = {listing_kernel(), kListingThreads};
  }

  int columns = kWideTileColumns;
  if (tile_rows == kTileRows) {
    const auto fast = tensor_core_kernel(p.dtype, device_limits().generation);
    multiply_ = {fast.entry != nullptr ? fast : tile_kernel(), kTileThreads};
  } else {
    p.width = product::few_rows_width(
        ceil_div(rows, tile_rows) * ceil_div(p.n, product::kTileColumns), p.pieces);
    columns = product::kFewRowsThreads / p.width * product::kTileColumns;
    multiply_ = {few_rows_kernel(p.storage, tile_rows), product::kFewRowsThreads};
  }
  p.band_log2 = std::bit_width<uint64_t>(lesser(p.row_tiles, kLongestBand) - 1);
  p.column_tiles = Divisor::of(ceil_div(p.n, columns));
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
  p.out = given.out;
  p.offsets.bind(given.offsets);
  if (listed_bytes_ != 0) {
    p.listed = reinterpret_cast<RowTile*>(listed.data());
    list_(ceil_div(p.row_tiles, kListingThreads), stream, p);
  }
  multiply_(p.blocks, stream, p);
}

}  // namespace hotops::simt::quantized
