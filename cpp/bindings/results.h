#pragma once

#include "bindings/errors.h"
#include "core/prepared_call.h"

namespace hotops::python {

constexpr int kMaxOutputs = 6;

template <class Body>
void without_gil(Body body) {
  std::exception_ptr failure;
  PyThreadState* state = PyEval_SaveThread();
  try {
    body();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  in_python(PyEval_RestoreThread, state);
  if (failure) std::rethrow_exception(failure);
}

void run_without_gil(const Schema& schema, const PreparedCall& prepared, const Frame& frame);

[[gnu::always_inline]] inline void run(const Schema& schema, const PreparedCall& prepared,
                                       const Frame& frame) {
  if (prepared.is_long()) return run_without_gil(schema, prepared, frame);
  prepared.run(schema, frame);
}

// Allocates the outputs that the call left out, runs it, and gives what it returns. `objects` and
// `data` are by slot, and null where a tensor is absent.
nb::object run_with_new_outputs(const Schema& schema, const PreparedCall& prepared,
                                PyObject* const* objects, void** data, const Frame& frame);

}  // namespace hotops::python
