#pragma once

// What torch's tracers and autograd must learn of a call.

#include <span>

#include "bindings/errors.h"
#include "core/prepared_call.h"

namespace hotops::python {

// In these, a tensor may be any framework's, or null.

// Throws if a tracer, a transform or forward-mode differentiation would miss the call. Gives
// whether autograd follows one of the tensors.
bool begin_torch_call(std::span<PyObject* const> tensors);

// Autograd then refuses a gradient that was to be computed from the old values.
void note_write(PyObject* tensor);

// Makes it an error to differentiate through what a call wrote. `tensors` are by slot.
void refuse_gradients(const Schema& schema, const PreparedCall& prepared,
                      std::span<PyObject* const> tensors, nb::handle result);
// The same for a replay. `history` starts empty, and belongs to the graph.
void refuse_gradients(nb::object& history, std::span<PyObject* const> tensors,
                      std::span<PyObject* const> written);

}  // namespace hotops::python
