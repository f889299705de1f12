#pragma once

#include "bindings/errors.h"

namespace hotops::python {

// Never freed: calls may come until the interpreter is gone.
inline PyObject* intern(const char* name) {
  return checked(PyUnicode_InternFromString(name)).release().ptr();
}

// The attributes that intake reads, interned once.
struct Names {
  PyObject* dlpack = intern("__dlpack__");
  PyObject* dlpack_device = intern("__dlpack_device__");
  PyObject* data_ptr = intern("data_ptr");
  PyObject* shape = intern("shape");
  PyObject* stride = intern("stride");
  PyObject* dtype = intern("dtype");
  PyObject* device = intern("device");
  PyObject* requires_grad = intern("requires_grad");
  PyObject* current_level = intern("_current_level");
  PyObject* detach = intern("detach");
};

inline const Names& names() {
  static const Names interned;
  return interned;
}

}  // namespace hotops::python
