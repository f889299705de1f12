#include "backends/cpu/rows/indices.h"

namespace hotops::cpu {

void IndexCheck::run(const void* data) const {
  walk_.visit(0, walk_.steps(), [&](const Walk::Offsets& offsets, int64_t, int64_t step) {
    const int64_t index = read_index(static_cast<const char*>(data) + offsets[0], dtype_);
    if (index >= lowest_ && index < end_) return;
    fail(ErrorKind::kIndex, name_, " holds ", index, " as its element ", step, ", expected ",
         lowest_ == 0 ? "an index from 0 and" : "an index", " below ", end_);
  });
}

}  // namespace hotops::cpu
