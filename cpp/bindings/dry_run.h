#pragma once

#include "bindings/errors.h"

namespace hotops::python {

// `DryRun(operator)(values)` makes all of a call's checks and runs nothing, for calls that PyTorch
// runs or traces. As with an operator's class, later calls must have the layouts of the first.
void bind_dry_run(nb::module_& module);

}  // namespace hotops::python
