#include "backends/cpu/quantized/product.h"

namespace hotops::cpu {

QuantizedProduct::QuantizedProduct(const ops::Product& product, ops::BlockFormat format,
                                   Features hidden)
    : Driver(product, {DType::kUInt8, format, 0, product.k, hidden},
             HOTOPS_FOR_ACTIVE_ISA(unpacked_block_kernels)(), nullptr) {}

}  // namespace hotops::cpu
