#include "backends/cpu/rows/indices.h"

#include "backends/cpu/workspace.h"

namespace hotops::cpu {

void IndexBounds::refuse(int64_t index, int64_t element) const {
  const char* start = lowest == 0 ? " from 0 and" : lowest == -1 ? " from -1 and" : "";
  fail(ErrorKind::kIndex, name, " holds ", index, " as its element ", element,
       ", expected an index", start, " below ", end);
}

int64_t* IndexSnapshot::take(const void* data) const {
  auto* const indices = reinterpret_cast<int64_t*>(snapshot_memory(sizeof(int64_t), walk_.steps()));
  walk_.visit(0, walk_.steps(), [&](const Walk::Offsets& offsets, int64_t, int64_t step) {
    indices[step] =
        bounds_.checked(read_index(static_cast<const char*>(data) + offsets[0], dtype_), step);
  });
  return indices;
}

}  // namespace hotops::cpu
