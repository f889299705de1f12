#pragma once

#include "backends/device/workspace.h"
#include "backends/simt/backend.h"
#include "backends/simt/product/blas_call.h"

namespace hotops::simt::product {

// The most columns of `b` to take at a time, which are fewer if it must be converted.
int64_t max_columns(const Problem& problem);

// Computes any problem, and leaves the bulk of the work to `library`.
class Product {
 public:
  Product(Library library, const Problem& problem);

  void run(const Arguments& arguments) const {
    const Workspace workspace(step_->scratch_bytes(), arguments.stream);
    step_->run(arguments, workspace.data());
  }

 private:
  OwnedStep step_;
};

// Registers `Kernel<i>` as implementation `i`, for each of the vendor's libraries.
template <class Op, template <int> class Kernel>
struct Registration {
  Registration() {
    DeviceRegistration<Op, Kernel<0>>{0};
    if (libraries().size() > 1) DeviceRegistration<Op, Kernel<1>>{1};
  }
};

}  // namespace hotops::simt::product
