#pragma once

#include "bindings/numpy_array.h"
#include "bindings/producer.h"
#include "bindings/view.h"

namespace hotops::python {

// Whether the object would be read as a tensor, even if that would fail.
bool is_tensor_by_route(PyObject* object);

inline bool is_tensor(PyObject* object) {
  if (Py_TYPE(object) == ndarray_type) return true;
  if (PyFloat_CheckExact(object) || PyLong_CheckExact(object)) return false;
  return is_tensor_by_route(object);
}

View read_by_route(PyObject* object, ArgumentName name, Access access, Layout& layout,
                   Borrowed& borrowed);

// A tensor on a device that only has `__dlpack__` is exported for one stream. So `read_tensor` only
// notes its device and adds it to `borrowed`, and `read_for_stream` does the rest.
inline bool awaits_stream(const Layout& layout) {
  return layout.present() && layout.dtype() == DType::kNone;
}
View read_for_stream(PyObject* object, ArgumentName name, Access access, void* stream,
                     Layout& layout, Borrowed& borrowed);

// Copies a tensor's metadata into `layout`. Its memory is valid while `object` and `borrowed` live.
[[gnu::always_inline]] inline View read_tensor(PyObject* object, ArgumentName name, Access access,
                                               Layout& layout, Borrowed& borrowed) {
  if (Py_TYPE(object) == ndarray_type) return read_numpy(object, name, layout);
  return read_by_route(object, name, access, layout, borrowed);
}

}  // namespace hotops::python
