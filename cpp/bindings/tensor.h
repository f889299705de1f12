#pragma once

#include <memory>

#include "bindings/streams.h"
#include "bindings/view.h"
#include "core/operand.h"

namespace hotops::python {

constexpr const char* kExchangeCapsule = "dlpack_exchange_api";

// hotops.Tensor. Its metadata never changes, and any thread may drop it, with or without the GIL.
struct Tensor {
  std::shared_ptr<void> owner;
  void* data;
  DType dtype;
  Device device;
  Shape shape;
  Shape strides;
  bool read_only;
  StreamSource streams{};  // of the framework that it came from

  // Row-major and uninitialised.
  static Tensor allocate(const Operand& description);

  // Consumers judge contiguity by the strides that do not matter too, so those become row-major.
  Tensor view(int64_t offset, const Shape& new_shape, Shape new_strides) const;

  View read(Layout& layout) const {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      layout.set_axis(axis, shape[axis], strides[axis]);
    }
    layout.set_head(dtype, shape.rank(), alignment_class(data), device);
    return {data, read_only ? kIsReadOnly : nullptr};
  }
};

extern PyTypeObject* tensor_type;
inline const Tensor& tensor_of(PyObject* object) { return *nb::inst_ptr<Tensor>(object); }

// Shares the memory of any tensor. It consumes a raw capsule.
Tensor wrap_tensor(nb::handle source);
// The object whose memory it shares, or None if it owns its memory.
nb::object wrapped_by(const Tensor& tensor);

DLManagedTensorVersioned* export_versioned(Tensor tensor);

void bind_tensor(nb::module_& module);
void bind_tensor_views(nb::class_<Tensor>& type);
void bind_tensor_export(nb::class_<Tensor>& type);

}  // namespace hotops::python
