#pragma once

#include <functional>

#include "core/operand.h"

namespace hotops::device {

// Copies between two tensors on the current device, with any strides. It broadcasts, and converts
// as `cast` does. They share no memory, or are exactly the same elements.
class Transfer {
 public:
  // Each family of back ends defines it. It reads dtypes, shapes, strides and alignments.
  Transfer(const Operand& to, const Operand& from);

  void run(void* to, const void* from, void* stream) const {
    submit_(static_cast<char*>(to), static_cast<const char*>(from), stream);
  }

  using Submit = std::function<void(char* to, const char* from, void* stream)>;

 private:
  Submit submit_;
};

}  // namespace hotops::device
