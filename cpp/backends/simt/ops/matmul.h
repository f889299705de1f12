#pragma once

#include "backends/simt/product/product.h"
#include "schemas/matmul.h"

namespace hotops::simt {

template <product::Library kLibrary>
class Matmul {
 public:
  explicit Matmul(const ops::Matmul::Spec& spec)
      : product_(kLibrary, {product_of(spec), {&spec.input, &spec.other, nullptr, &spec.out}}) {}

  void run(const ops::Matmul::Args& args) const {
    product_.run({args.input, args.other, nullptr, args.out, 1, 0, args.stream});
  }

 private:
  product::Product product_;
};

}  // namespace hotops::simt
