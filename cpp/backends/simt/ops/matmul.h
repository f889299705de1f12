#pragma once

#include "backends/simt/product/product.h"
#include "schemas/matmul.h"

namespace hotops::simt {

template <product::Library kLibrary>
struct Matmul : product::Product {
  explicit Matmul(const ops::Matmul::Spec& spec)
      : Product(kLibrary, {product_of(spec), {&spec.input, &spec.other, nullptr, &spec.out}}) {}

  void run(const ops::Matmul::Args& args) const {
    Product::run({args.input, args.other, nullptr, args.out, 1, 0, args.stream});
  }
};

}  // namespace hotops::simt
