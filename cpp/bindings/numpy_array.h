#pragma once

#include "bindings/view.h"
#include "core/operand.h"

namespace hotops::python {

void import_numpy();
extern PyTypeObject* ndarray_type;

View read_numpy(PyObject* array, ArgumentName name, Layout& layout);

// A row-major array for a result, and its memory.
nb::object new_numpy_array(const Operand& result, void*& data);

// An array on the memory of `owner`.
nb::object view_as_numpy(const Operand& tensor, void* data, bool read_only, nb::handle owner);

bool is_numpy_bool(PyObject* object);
bool is_numpy_complex(PyObject* object);
bool is_numpy_dtype(PyObject* object);
// `descriptor` is a numpy.dtype. Throws for one that hotops does not take.
DType read_numpy_dtype(PyObject* descriptor, ArgumentName name);

}  // namespace hotops::python
