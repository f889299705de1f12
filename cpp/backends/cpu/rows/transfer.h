#pragma once

#include <optional>

#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {

// Copies a tensor into another, broadcasting it and converting its dtype.
class Transfer {
 public:
  Transfer(const Operand& to, const Operand& from)
      : to_dtype_(to.dtype),
        from_dtype_(from.dtype),
        convert_(HOTOPS_FOR_ACTIVE_ISA(converter)(to.dtype, from.dtype)) {
    if (to.dtype == from.dtype) {
      copy_.emplace(to.shape, to.dtype, byte_strides(to, to.rank()), byte_strides(from, to.rank()));
    } else {
      conversion_.emplace(RowLoop::by_elements({{to, Role::kOutput}, {from}}, 0.2));
    }
  }

  void run(void* to, const void* from) const {
    if (copy_) return copy_->run(to, from, copy_->effort().threads());
    conversion_->run({to, from}, [&](const Row& row) {
      convert_(row.data[0], to_dtype_, row.data[1], from_dtype_, row.length);
    });
  }

  bool is_long() const { return copy_ ? copy_->effort().is_long() : conversion_->is_long(); }

 private:
  DType to_dtype_, from_dtype_;
  Converter convert_;
  std::optional<StridedCopy> copy_;
  std::optional<RowLoop> conversion_;
};

}  // namespace hotops::cpu
