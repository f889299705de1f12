#pragma once

#include "bindings/errors.h"

namespace hotops::python {

void bind_graph(nb::module_& module);

}  // namespace hotops::python
