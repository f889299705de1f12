#include "backends/cpu/rows/transfer.h"

namespace hotops::cpu {

Transfer::Transfer(const Operand& to, const Operand& from)
    : to_dtype_(to.dtype),
      from_dtype_(from.dtype),
      convert_(HOTOPS_FOR_ACTIVE_ISA(converter)(to.dtype, from.dtype)) {
  if (to.dtype == from.dtype) {
    copy_.emplace(to.shape, to.dtype, byte_strides(to, to.rank()), byte_strides(from, to.rank()));
  } else {
    conversion_.emplace(RowLoop::by_elements({{to, Role::kOutput}, {from}}, 0.2));
  }
}

void Transfer::run(void* to, const void* from) const {
  if (copy_) return copy_->run(to, from, copy_->effort().threads());
  conversion_->run({to, from}, [&](const Row& row) {
    convert_(row.data[0], to_dtype_, row.data[1], from_dtype_, row.length);
  });
}

}  // namespace hotops::cpu
