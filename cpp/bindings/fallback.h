#pragma once

#include "bindings/arguments.h"

namespace hotops::python {

// Once hotops.torch is imported, it gets a second try at each call that fails: that is how a call
// reaches PyTorch's implementation or a tracer, at no cost to the calls that succeed.
//
// These two are called with the call's error pending, and give null with an error unless it was
// taken. They run Python code, so they must not be called from inside a `catch`.

// Gives the call's result.
[[gnu::cold]] PyObject* fall_back(const Schema& schema, const Given& given);
// Gives what to call in place of the instance of `type` that could not be built.
PyObject* fall_back_from_class(PyTypeObject* type, PyObject* arguments, PyObject* keywords);

bool has_torch_implementation(const Schema& schema, std::string_view backend_or_device);

void bind_fallback(nb::module_& module);

// `DryRun(operator)(values)` makes all of a call's checks and runs nothing, for calls that PyTorch
// runs or traces. As with an operator's class, later calls must have the layouts of the first.
void bind_dry_run(nb::module_& module);

}  // namespace hotops::python
