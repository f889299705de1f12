#pragma once

#include "backends/cpu/packed/driver.h"

namespace hotops::cpu {

HOTOPS_DECLARE_PER_ISA(packed::KernelList unpacked_block_kernels())

// A product whose `b` is blocks as the caller has them: its row stride parts their bytes. It takes
// the whole epilogue, and gives the bits of a PackedProduct.
class QuantizedProduct : public packed::Driver {
 public:
  QuantizedProduct(const ops::Product& product, ops::BlockFormat format, Features hidden = 0);
};

}  // namespace hotops::cpu
