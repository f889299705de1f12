#include "bindings/tensor.h"

#include <nanobind/stl/string.h>

#include "bindings/capsule.h"
#include "bindings/intake.h"
#include "bindings/names.h"
#include "bindings/recording.h"
#include "bindings/torch_call.h"
#include "bindings/values.h"
#include "core/backend.h"

namespace hotops::python {
namespace {

using namespace nb::literals;

Tensor empty(nb::handle shape, nb::handle dtype, nb::handle device) {
  Operand description({"shape"}, Layout{});
  description.device = read_device(device.ptr(), {"device"});
  description.describe_new(read_dtype(dtype.ptr(), {"dtype"}),
                           read_integers(shape.ptr(), {"shape"}));
  backend_for(description.device, {"device"});
  Tensor made = Tensor::allocate(description);
  for (const auto& recording : Recording::of_thread()) {
    recording->framework_work->note({made.data, description}, FrameworkWork::Contents::kBlank);
  }
  return made;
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

// The values answer, as they would in NumPy, and never the object's identity or length.
nb::object values_of(nb::handle self) { return self.attr("__array__")("copy"_a = true); }

template <int kComparison>
nb::object compare(nb::handle self, nb::handle other) {
  if (!is_tensor(other.ptr()) && !PyNumber_Check(other.ptr()) && !PyList_Check(other.ptr()) &&
      !PyTuple_Check(other.ptr())) {
    return nb::borrow(Py_NotImplemented);
  }
  const nb::object theirs =
      is_tensor(other.ptr()) ? values_of(nb::cast(wrap_tensor(other))) : nb::borrow(other);
  return checked(in_python(PyObject_RichCompare, values_of(self).ptr(), theirs.ptr(), kComparison));
}

std::string represent(const Tensor& tensor) {
  return join({"hotops.Tensor(shape=", tensor.shape, ", dtype='", tensor.dtype, "', device='",
               tensor.device, "')"});
}

}  // namespace

PyTypeObject* tensor_type = nullptr;

Owner::~Owner() {
  if (lenders.empty()) return;
  if (!Py_IsInitialized()) {  // the objects went with the interpreter
    for (nb::object& lender : lenders) lender.release();
    return;
  }
  const PyGILState_STATE state = in_python(PyGILState_Ensure);
  lenders.clear();
  PyGILState_Release(state);
}

Tensor Tensor::allocate(const Operand& description) {
  auto owner = std::make_shared<Owner>();
  owner->memory =
      find_backend(description.device)->allocate(description.device, description.extent.end);
  void* data = owner->memory.get();
  return {std::move(owner),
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
  return {owner, first, dtype, device, new_shape, new_strides, read_only, streams, torch_alias};
}

Tensor wrap_tensor(nb::handle source) {
  if (Py_TYPE(source.ptr()) == tensor_type) return tensor_of(source.ptr());
  Layout layout;
  Borrowed kept;
  View view = read_tensor(source.ptr(), {"x"}, Access::kWrite, layout, kept);
  const StreamSource streams = stream_source_of(source.ptr(), layout.device());
  if (awaits_stream(layout)) {
    view = read_for_stream(source.ptr(), {"x"}, Access::kWrite, streams.current(layout.device()),
                           layout, kept);
  }
  const Operand operand({"x"}, layout);
  const Producer producer = producer_of(source.ptr());
  auto owner = std::make_shared<Owner>();
  if (producer.route == Route::kCapsule) {
    kept.push_back(consume_capsule(source.ptr()));
  } else if (producer.is_torch) {
    PyObject* const object = source.ptr();
    begin_torch_call({&object, 1});
    // An alias keeps this memory even if `set_` or `.data =` gives the source other memory.
    kept.push_back(checked(in_python(PyObject_CallMethodNoArgs, object, names().detach)));
    // A subclass may have exported other memory than its own.
    const TorchLoan loan(kept.back().ptr());
    if (loan.starts_at(view.data)) owner->torch = loan;
  } else {
    kept.push_back(nb::borrow(source));
  }
  owner->lenders = std::move(kept);
  const Tensor whole{owner,
                     view.data,
                     operand.dtype,
                     operand.device,
                     {},
                     {},
                     view.why_read_only != nullptr,
                     streams,
                     owner->torch.alias()};
  return whole.view(0, operand.shape, operand.strides);
}

nb::object wrapped_by(const Tensor& tensor) {
  return tensor.owner && !tensor.owner->lenders.empty() ? tensor.owner->lenders.back() : nb::none();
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
      .def("__bool__", [](nb::handle self) { return values_of(self).attr("__bool__")(); })
      .def("__eq__", compare<Py_EQ>, nb::arg().none())
      .def("__ne__", compare<Py_NE>, nb::arg().none())
      .def("__repr__", represent);
  type.attr("__hash__") =
      nb::handle(reinterpret_cast<PyObject*>(&PyBaseObject_Type)).attr("__hash__");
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
