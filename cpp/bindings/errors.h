#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "core/failure.h"

namespace hotops::python {

namespace nb = nanobind;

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

// Sets the Python error for `error`. `context` names the operator, and may be null.
void set_python_error(const std::exception& error, const char* context);

}  // namespace hotops::python
