#pragma once

#include <cstddef>

#include "bindings/view.h"
#include "core/layout.h"

namespace hotops::python {

// Reads an object that has `data_ptr()`, `shape`, `stride()`, `dtype` and `device`.
View read_duck(PyObject* object, ArgumentName name, Access access, Layout& layout);

struct DuckCacheInfo {
  uint64_t hits, misses, size;
};
DuckCacheInfo duck_cache_info();
void set_duck_cache_limit(size_t limit);

}  // namespace hotops::python
