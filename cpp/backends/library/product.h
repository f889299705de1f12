#pragma once

#include "backends/library/composer.h"
#include "ops/product.h"

namespace hotops::library {

// float32 [..., m, k] @ [..., k, n], with the same leading axes.
Value matmul(const Value& a, const Value& b);

// Which terms of `alpha * a @ b + beta * c` a call has. A term that it lacks is not read.
struct Terms {
  bool has_product = true;
  bool has_c = true;
  std::optional<Scalar> alpha = {};  // 1 if absent
  Scalar beta = 1;
};

// `a`, `b`, `c` and `out` give the memory of the product's operands. `c` may be absent.
void multiply(const ops::Product& product, const Value& a, const Value& b, const Value& c,
              const Value& out, const Terms& terms = {});

}  // namespace hotops::library
