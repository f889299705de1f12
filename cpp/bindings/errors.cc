#include "bindings/errors.h"

#include <new>
#include <string_view>

#include "core/backend.h"

namespace hotops::python {
namespace {

constexpr size_t kLongestCause = 200;

PyObject* exception_type(const Error& error) {
  if (dynamic_cast<const UnknownImplementation*>(&error)) return unknown_implementation_error();
  switch (error.kind()) {
    case ErrorKind::kType:
      return PyExc_TypeError;
    case ErrorKind::kValue:
      return PyExc_ValueError;
    case ErrorKind::kIndex:
      return PyExc_IndexError;
    case ErrorKind::kNotImplemented:
      return PyExc_NotImplementedError;
    default:
      return PyExc_RuntimeError;
  }
}

}  // namespace

PyObject* unknown_implementation_error() {
  static PyObject* const type =
      PyErr_NewException("hotops._native.UnknownImplementationError", PyExc_ValueError, nullptr);
  return type;
}

std::string describe(PyObject* object) {
  return object == Py_None ? "None" : join({"of type ", Py_TYPE(object)->tp_name});
}

void refuse_type(ArgumentName name, PyObject* object, const char* expected) {
  fail(ErrorKind::kType, name, " is ", describe(object), ", expected ", expected);
}

void refuse_export(ArgumentName name) {
  if (!PyErr_Occurred()) fail(ErrorKind::kType, name, " could not be read as a tensor");
  if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) {
    throw nb::python_error();
  }
  const nb::python_error error;
  const nb::object text = checked(in_python(PyObject_Str, error.value().ptr()));
  const nb::object bytes = checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "replace"));
  const std::string_view cause = PyBytes_AS_STRING(bytes.ptr());
  fail(ErrorKind::kType, name, " could not be read as a tensor (",
       Py_TYPE(error.value().ptr())->tp_name, ": ",
       cause.substr(0, std::min(cause.find('\n'), kLongestCause)), ")");
}

void set_python_error(const std::exception& error, const char* context) {
  if (const auto* python = dynamic_cast<const nb::python_error*>(&error)) {
    const_cast<nb::python_error*>(python)->restore();
    return;
  }
  const auto* ours = dynamic_cast<const Error*>(&error);
  const bool out_of_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  const bool has_reason = dynamic_cast<const OutOfMemory*>(&error) != nullptr;
  PyObject* type = ours            ? exception_type(*ours)
                   : out_of_memory ? PyExc_MemoryError
                                   : PyExc_RuntimeError;
  PyErr_Format(type, "%s%s%s", context ? context : "", context ? ": " : "",
               out_of_memory && !has_reason ? "out of memory" : error.what());
}

}  // namespace hotops::python
