#pragma once

#include <memory>

#include "bindings/streams.h"
#include "bindings/torch_tensor.h"
#include "bindings/view.h"
#include "core/dlpack_view.h"
#include "core/operand.h"

namespace hotops::python {

constexpr const char* kExchangeCapsule = "dlpack_exchange_api";

// What a tensor and its views keep alive: our memory, or the objects whose memory they share.
struct Owner {
  ~Owner();

  std::shared_ptr<std::byte> memory;
  Borrowed lenders;
  TorchLoan torch;
  std::weak_ptr<void> exports;  // alive while a framework holds a view
};

// hotops.Tensor. Its metadata never changes, and any thread may drop it, with or without the GIL.
struct Tensor {
  std::shared_ptr<Owner> owner;
  void* data;  // before torch moved it, if it did: see `address`
  DType dtype;
  Device device;
  Shape shape;
  Shape strides;
  bool read_only;
  StreamSource streams{};               // of the framework that it came from
  PyObject* torch_alias = nullptr;      // that of `owner->torch`
  std::shared_ptr<void> export_mark{};  // see `Owner::exports`

  // Row-major and uninitialised.
  static Tensor allocate(const Operand& description);

  // Consumers judge contiguity by the strides that do not matter too, so those become row-major.
  Tensor view(int64_t offset, const Shape& new_shape, Shape new_strides) const;

  void* address(ArgumentName name = {"self"}) const {
    return torch_alias != nullptr ? static_cast<char*>(data) + owner->torch.shift(name) : data;
  }

  View read(ArgumentName name, Layout& layout) const {
    for_each_axis(shape.rank(),
                  [&](int axis) { layout.set_axis(axis, shape[axis], strides[axis]); });
    void* first = address(name);
    layout.set_head(dtype, shape.rank(), alignment_class(first), device);
    return {first, read_only ? kIsReadOnly : nullptr};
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
