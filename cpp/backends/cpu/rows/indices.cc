#include "backends/cpu/rows/indices.h"

namespace hotops::cpu {

void IndexCheck::run(const void* data) const {
  walk_.visit(0, walk_.steps(), [&](const Walk::Offsets& offsets, int64_t, int64_t step) {
    const int64_t index = read_index(static_cast<const char*>(data) + offsets[0], dtype_);
    if (index >= lowest_ && index < end_) return;
    const char* start = lowest_ == 0 ? " from 0 and" : lowest_ == -1 ? " from -1 and" : "";
    fail(ErrorKind::kIndex, name_, " holds ", index, " as its element ", step,
         ", expected an index", start, " below ", end_);
  });
}

}  // namespace hotops::cpu
