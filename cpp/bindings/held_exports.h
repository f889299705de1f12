#pragma once

#include <span>

#include "bindings/view.h"
#include "core/prepared_call.h"

namespace hotops::python {

// A producer whose stream we cannot learn, such as JAX, may reuse a tensor's memory as soon as its
// export dies. So after a call on a device, such exports are held until its work is done.
void hold_exports_of_unknown_streams(const PreparedCall& prepared, void* stream,
                                     std::span<PyObject* const> objects, Borrowed& exports);

}  // namespace hotops::python
