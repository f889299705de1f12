#include "bindings/tensor.h"

#include <nanobind/stl/string.h>

#include "bindings/capsule.h"
#include "bindings/intake.h"
#include "bindings/names.h"
#include "bindings/spelling.h"
#include "core/backend.h"

namespace hotops::python {
namespace {

using namespace nb::literals;

struct DropWithGil {
  void operator()(Borrowed* dying) const {
    if (!Py_IsInitialized()) return;  // the objects went with the interpreter
    const PyGILState_STATE state = in_python(PyGILState_Ensure);
    delete dying;
    PyGILState_Release(state);
  }
};

std::shared_ptr<void> share(Borrowed objects) {
  return {new Borrowed(std::move(objects)), DropWithGil()};
}

Tensor empty(nb::handle shape, nb::handle dtype, nb::handle device) {
  Operand description({"shape"}, Layout{});
  description.device = read_device(device.ptr(), {"device"});
  description.describe_new(read_dtype(dtype.ptr(), {"dtype"}),
                           read_integers(shape.ptr(), {"shape"}));
  backend_for(description.device, {"device"});
  return Tensor::allocate(description);
}

int64_t length(const Tensor& tensor) {
  if (tensor.shape.rank() == 0) fail(ErrorKind::kType, "a 0-d tensor has no length");
  return tensor.shape[0];
}

// Python's fallback would find a 0-d tensor empty.
nb::object iterate(nb::handle self) {
  const nb::object rows = nb::module_::import_("builtins").attr("range")(nb::len(self));
  return nb::module_::import_("builtins").attr("map")(self.attr("__getitem__"), rows);
}

std::string represent(const Tensor& tensor) {
  return join({"hotops.Tensor(shape=", tensor.shape, ", dtype='", tensor.dtype, "', device='",
               tensor.device, "')"});
}

}  // namespace

PyTypeObject* tensor_type = nullptr;

Tensor Tensor::allocate(const Operand& description) {
  std::shared_ptr<std::byte> memory =
      find_backend(description.device)->allocate(description.device, description.extent.end);
  void* data = memory.get();
  return {std::move(memory),
          data,
          description.dtype,
          description.device,
          description.shape,
          row_major_strides(description.shape),
          false};
}

Tensor Tensor::view(int64_t offset, const Shape& new_shape, Shape new_strides) const {
  const bool is_empty = new_shape.count() == 0;
  if (is_empty) new_strides = row_major_strides(new_shape);
  for (int axis = new_shape.rank() - 1; axis >= 0 && !is_empty; --axis) {
    if (new_shape[axis] != 1) continue;
    const bool is_last = axis + 1 == new_shape.rank();
    new_strides[axis] = is_last ? 1 : magnitude(new_strides[axis + 1]) * new_shape[axis + 1];
  }
  void* first = is_empty ? data : static_cast<std::byte*>(data) + offset * size_of(dtype);
  return {owner, first, dtype, device, new_shape, new_strides, read_only, streams};
}

Tensor wrap_tensor(nb::handle source) {
  if (Py_TYPE(source.ptr()) == tensor_type) return tensor_of(source.ptr());
  Layout layout;
  Borrowed kept;
  View view = read_tensor(source.ptr(), {"x"}, Access::kWrite, layout, kept);
  const StreamSource streams = stream_source_of(source.ptr(), layout.device());
  if (awaits_stream(layout)) {
    view = read_for_stream(source.ptr(), {"x"}, streams.current(layout.device()), layout, kept);
  }
  const Operand operand({"x"}, layout);
  const Producer producer = producer_of(source.ptr());
  if (producer.route == Route::kCapsule) {
    kept.push_back(consume_capsule(source.ptr()));
  } else if (producer.is_torch) {
    // An alias keeps this memory even if `set_` or `.data =` gives the source other memory.
    kept.push_back(checked(in_python(PyObject_CallMethodNoArgs, source.ptr(), names().detach)));
  } else {
    kept.push_back(nb::borrow(source));
  }
  const Tensor whole{
      share(std::move(kept)),        view.data, operand.dtype, operand.device, {}, {},
      view.why_read_only != nullptr, streams};
  return whole.view(0, operand.shape, operand.strides);
}

nb::object wrapped_by(const Tensor& tensor) {
  if (std::get_deleter<DropWithGil>(tensor.owner) == nullptr) return nb::none();
  return static_cast<const Borrowed*>(tensor.owner.get())->back();
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> type(module, "Tensor", nb::is_final(), nb::is_weak_referenceable(),
                          "Memory with a shape and views, for any DLPack consumer. It has no "
                          "arithmetic.");
  tensor_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  type.attr("__module__") = "hotops";
  type.def_prop_ro("shape", [](const Tensor& self) { return to_tuple(self.shape); })
      .def_prop_ro(
          "strides", [](const Tensor& self) { return to_tuple(self.strides); }, "In elements.")
      .def_prop_ro("ndim", [](const Tensor& self) { return self.shape.rank(); })
      .def_prop_ro("dtype", [](const Tensor& self) { return name_of(self.dtype); })
      .def_prop_ro("device", [](const Tensor& self) { return join({self.device}); })
      .def("__len__", length)
      .def("__iter__", iterate)
      .def("__repr__", represent);
  bind_tensor_views(type);
  bind_tensor_export(type);

  module.def(
      "empty",
      [](nb::handle shape, nb::handle dtype, nb::handle device) {
        return named("empty", [&] { return empty(shape, dtype, device); });
      },
      "shape"_a.none(), "dtype"_a.none(), "device"_a.none() = "cpu",
      "Allocates an uninitialised row-major Tensor.");
  module.def(
      "from_dlpack",
      [](nb::handle source) { return named("from_dlpack", [&] { return wrap_tensor(source); }); },
      "x"_a.none(), "Wraps another tensor's memory as a Tensor, and keeps it alive.");
}

}  // namespace hotops::python
