#pragma once

// The way of a Python call while a profile, a trace or a recording is open.

#include "bindings/view.h"
#include "core/observed_call.h"

namespace hotops::python {

// Makes the call through `run`, and gives its result, or null with an error.
[[gnu::cold]] PyObject* observe_call(PyObject* self, PyObject* const* values, size_t positional,
                                     PyObject* keywords, const Schema& schema, vectorcallfunc run);

// As `read_tensor`, for the tensor in a call's `slot`.
View read_observed(const Schema& schema, int slot, PyObject* object, Access access, Layout& layout,
                   Borrowed& borrowed);

// Tells the open trace, once, what Python calls this thread.
void name_thread_for_trace();

void bind_trace(nb::module_& module);

}  // namespace hotops::python
