#pragma once

#include <string_view>

#include "backends/simt/quantized/dense_rows.h"
#include "backends/simt/quantized/product_kernels.h"
#include "ops/epilogue.h"

namespace hotops::simt::quantized {

// `input @ weights.T + bias` in kernels that read floats or blocks, packed or as they lie. With
// `offsets`, the weights and the bias have an axis of experts.
class OwnProduct {
 public:
  struct Operands {
    const Operand &input, &weights, &bias, &offsets;
    ops::Epilogue epilogue;
  };
  struct Pointers {
    const void *input, *weights, *bias, *offsets, *residual;
    void* out;
  };

  // Whether it takes tensor cores for any number of rows.
  static bool is_pipelined(const Operands& operands);
  // Whether it can have a gate or a residual.
  static bool finishes(const Operands& operands);

  OwnProduct(const Operands& operands, BlockFormat format);

  void run(const Pointers& given, void* stream) const;
  std::string_view name() const { return name_; }

 private:
  struct Tile {
    int rows, weights;
  };

  void describe(const Operands& operands, BlockFormat format);
  Tile choose_kernel(const Operands& operands);
  void cover(Tile tile, bool has_offsets);

  DenseRows input_, weights_;
  ProductParams params_{};
  int64_t listed_bytes_ = 0, launch_blocks_ = INT64_MAX;
  Launch<ProductParams> list_, multiply_;
  std::string_view name_;
};

}  // namespace hotops::simt::quantized
