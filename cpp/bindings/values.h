#pragma once

#include <string_view>

#include "bindings/errors.h"
#include "core/shape.h"

namespace hotops::python {

// `text` is a str, and outlives the result.
std::string_view utf8_of(PyObject* text);

// A string such as "bfloat16", or NumPy's or torch's object.
DType read_dtype(PyObject* object, ArgumentName name);

// A string such as "cuda:1", or an object that prints as one.
Device read_device(PyObject* object, ArgumentName name);

int64_t read_integer(PyObject* object, ArgumentName name);

// One integer, or a tuple or list of at most kMaxRank.
Shape read_integers(PyObject* object, ArgumentName name);
nb::tuple to_tuple(const Shape& shape);

}  // namespace hotops::python
