#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <string>

#include "core/failure.h"

namespace hotops::python {

namespace nb = nanobind;

// Calls a C function that may take the GIL, as any that runs Python code may. At exit, Python ends
// a daemon thread there by unwinding its stack. Our frames would then drop references without the
// GIL, so the thread stays here instead.
template <class Function, class... Arguments>
auto in_python(Function function, Arguments... arguments) {
  try {
    return function(arguments...);
  } catch (...) {
    while (true) pause();
  }
}

// Takes the result of a call into Python that returns a new reference, or null with an error.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// "None", or "of type list".
std::string describe(PyObject* object);

[[noreturn]] void refuse_type(ArgumentName name, PyObject* object, const char* expected);

// Replaces a producer's pending error, which may be pages of backtrace, with a short TypeError.
[[noreturn]] void refuse_export(ArgumentName name);

// hotops._native.UnknownImplementationError, a ValueError.
PyObject* unknown_implementation_error();

// Sets the Python error for `error`. `context` names the operator, and may be null.
void set_python_error(const std::exception& error, const char* context);

}  // namespace hotops::python
