#pragma once

#include "backends/cpu/packed/driver.h"

namespace hotops::cpu {

// A product whose `b` is what `pack_weight` wrote for `form`, so `product.b` is not read.
class PackedProduct : public packed::Driver {
 public:
  PackedProduct(const ops::Product& product, const WeightForm& form)
      : Driver(product, form, packed::kernels_for(form), packed::packing_of(form)) {}
};

}  // namespace hotops::cpu
