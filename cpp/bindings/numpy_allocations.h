#pragma once

#include <functional>

#include "bindings/errors.h"

namespace hotops::python {

// While it lives, tells of the memory that NumPy allocates for arrays on this thread.
class NumPyAllocations {
 public:
  // It may be called without the GIL, and for as long as one of those arrays lives.
  using Listener = std::function<void(void* data, size_t bytes)>;

  explicit NumPyAllocations(Listener listener);
  NumPyAllocations(const NumPyAllocations&) = delete;
  ~NumPyAllocations();

 private:
  nb::object handler_;
};

}  // namespace hotops::python
