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

inline PyObject* try_call(nb::handle function, const auto&... arguments) {
  return in_python(PyObject_CallFunctionObjArgs, function.ptr(), arguments.ptr()..., nullptr);
}

inline nb::object call_member(nb::handle object, const char* name, const auto&... arguments) {
  return checked(
      try_call(checked(in_python(PyObject_GetAttrString, object.ptr(), name)), arguments...));
}

// A module that is imported when it is first asked.
struct LazyModule {
  nb::handle get() {
    if (module == nullptr) module = checked(in_python(PyImport_ImportModule, name)).release().ptr();
    return module;
  }
  nb::object operator()(const char* function, const auto&... arguments) {
    return call_member(get(), function, arguments...);
  }

  const char* name;
  PyObject* module = nullptr;  // no guarded initialiser: importing may release the GIL
};

// "None", or "of type list".
std::string describe(PyObject* object);

[[noreturn]] void refuse_type(ArgumentName name, PyObject* object, const char* expected);

// Replaces a producer's pending error, which may be pages of backtrace, with a short TypeError.
[[noreturn]] void refuse_export(ArgumentName name);

// The same for a call's result, if that is null.
inline nb::object exported(PyObject* result, ArgumentName name) {
  if (result == nullptr) refuse_export(name);
  return nb::steal(result);
}

// hotops._native.UnknownImplementationError, a ValueError.
PyObject* unknown_implementation_error();

// Sets the Python error for `error`. `context` names the operator, and may be null.
void set_python_error(const std::exception& error, const char* context);

}  // namespace hotops::python
