#pragma once

#include "bindings/view.h"
#include "core/packed_weight.h"

namespace hotops::python {

// The base of hotops.PackedWeight.
extern PyTypeObject* packed_type;

// `object` is of that type.
[[gnu::always_inline]] inline View read_packed(PyObject* object, ArgumentName name, Access access,
                                               Layout& layout) {
  if (access == Access::kWrite || !nb::inst_ready(object)) refuse_packed(name);
  const PackedWeight::Contents& contents = nb::inst_ptr<PackedWeight>(object)->contents();
  layout = contents.layout;
  return {contents.memory.get(), kIsReadOnly};
}

void bind_packed_weight(nb::module_& module);

}  // namespace hotops::python
