#pragma once

#include <optional>

#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {

// Copies a tensor into another, broadcasting it and converting its dtype.
class Transfer {
 public:
  Transfer(const Operand& to, const Operand& from);

  void run(void* to, const void* from) const;
  bool is_long() const { return copy_ ? copy_->effort().is_long() : conversion_->is_long(); }

 private:
  DType to_dtype_, from_dtype_;
  Converter convert_;
  std::optional<StridedCopy> copy_;
  std::optional<RowLoop> conversion_;
};

}  // namespace hotops::cpu
