#pragma once

#include "bindings/view.h"
#include "core/layout.h"

namespace hotops::python {

// A DLPack capsule that frees `managed`, unless a consumer takes it first.
nb::object make_capsule(DLManagedTensor* managed);
nb::object make_capsule(DLManagedTensorVersioned* managed);

// Borrows the tensor, so that the capsule can be passed again.
View read_capsule(PyObject* capsule, ArgumentName name, Layout& layout);

// Marks a capsule that was read as used, and gives a private one that owns its tensor.
nb::object consume_capsule(PyObject* capsule);

}  // namespace hotops::python
