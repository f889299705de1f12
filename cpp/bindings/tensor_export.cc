#include <algorithm>

#include "bindings/capsule.h"
#include "bindings/numpy_array.h"
#include "bindings/recording.h"
#include "bindings/tensor.h"
#include "bindings/values.h"
#include "core/backend.h"
#include "core/dlpack_view.h"

namespace hotops::python {
namespace {

using namespace nb::literals;

// Its shape and strides point into `tensor`.
DLTensor describe_as_dlpack(const Tensor& tensor) {
  return {tensor.address(),
          {static_cast<DLDeviceType>(tensor.device.type), tensor.device.id},
          tensor.shape.rank(),
          to_dlpack(tensor.dtype),
          const_cast<int64_t*>(tensor.shape.begin()),
          const_cast<int64_t*>(tensor.strides.begin()),
          0};
}

// An export cannot follow memory that moves, and may be written, which a recording must notice.
Tensor marked_as_exported(Tensor tensor) {
  if (tensor.torch_alias != nullptr) ask_torch_rules("pin", nb::handle(tensor.torch_alias));
  if (!tensor.owner || !tensor.owner->memory || tensor.device != kHost) return tensor;
  tensor.export_mark = tensor.owner->exports.lock();
  if (!tensor.export_mark) tensor.owner->exports = tensor.export_mark = std::make_shared<char>();
  if (!is_observed()) return tensor;
  Layout layout;
  const void* data = tensor.read({"self"}, layout).data;
  for (const auto& recording : Recording::of_thread()) {
    recording->note_export({data, Operand({"self"}, layout)}, tensor.owner->memory);
  }
  return tensor;
}

// Torch ends the process when it meets a negative stride. Only the caller's module tells it apart.
void expect_consumer_takes_strides(const Tensor& tensor) {
  if (std::ranges::none_of(tensor.strides, [](int64_t stride) { return stride < 0; })) return;
  PyObject* globals = PyEval_GetGlobals();
  PyObject* module = globals != nullptr ? PyDict_GetItemString(globals, "__name__") : nullptr;
  if (module != nullptr && PyUnicode_Check(module) && utf8_of(module).starts_with("torch.")) {
    throw nb::buffer_error("torch takes no reversed view, expected the result of hotops.copy");
  }
}

template <class Managed>
Managed* export_as(Tensor tensor) {
  struct Export {
    Managed managed;
    Tensor tensor;
  };
  std::unique_ptr<Export> exported(new Export{{}, marked_as_exported(std::move(tensor))});
  exported->managed.dl_tensor = describe_as_dlpack(exported->tensor);
  exported->managed.manager_ctx = exported.get();
  exported->managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
  return &exported.release()->managed;
}

// Row-major.
Tensor duplicate(const Tensor& tensor, void* stream) {
  Layout layout;
  const void* data = tensor.read({"self"}, layout).data;
  const Operand from({"self"}, layout);
  Operand to = from;
  to.describe_new(from.dtype, from.shape);
  const Backend& backend = backend_for(tensor.device, from.name);
  Tensor made = Tensor::allocate(to);
  if (!from.empty()) backend.copy(to, made.data, from, data, stream);
  return made;
}

nb::tuple dlpack_device(const Tensor& tensor) {
  return nb::make_tuple(int{tensor.device.type}, tensor.device.id);
}

// In DLPack's spelling, -1 asks for no ordering, and None and 1 are the default stream.
void make_ready(Device device, nb::handle stream, void* working) {
  const int64_t spelt = stream.is_none() ? 0 : read_integer(stream.ptr(), {"stream"});
  if (spelt == -1) return;
  void* waiting = spelt == 1 ? nullptr : reinterpret_cast<void*>(spelt);
  if (waiting != working) backend_for(device, {"self"}).order_after(device, waiting, working);
}

nb::object to_capsule(const Tensor& tensor, nb::handle stream, nb::handle max_version,
                      nb::handle dl_device, nb::handle copy) {
  if (tensor.device == kHost && !stream.is_none() && !stream.equal(nb::int_(-1)) &&
      !stream.equal(nb::int_(0))) {
    throw nb::buffer_error("a CPU tensor has no streams");
  }
  if (!dl_device.is_none() && !dl_device.equal(dlpack_device(tensor))) {
    throw nb::buffer_error("a Tensor is only exported on its own device; see hotops.copy");
  }
  const bool copies = static_cast<bool>(nb::bool_(copy));
  void* working = tensor.streams.current(tensor.device);
  Tensor exported = copies ? duplicate(tensor, working) : tensor;
  expect_consumer_takes_strides(exported);
  if (tensor.device != kHost) make_ready(tensor.device, stream, working);
  const Shape version =
      max_version.is_none() ? Shape{0} : read_integers(max_version.ptr(), {"max_version"});
  if (version[0] >= DLPACK_MAJOR_VERSION) {
    DLManagedTensorVersioned* managed = export_versioned(std::move(exported));
    if (copies) managed->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
    return make_capsule(managed);
  }
  if (exported.read_only) throw nb::buffer_error("a read-only Tensor needs DLPack 1.0 or later");
  return make_capsule(export_as<DLManagedTensor>(std::move(exported)));
}

// Without this, NumPy would make an array of objects.
nb::object to_numpy(nb::handle self, nb::handle dtype, nb::handle copy) {
  const Tensor& tensor = nb::cast<const Tensor&>(self);
  if (tensor.device != kHost) {
    fail(ErrorKind::kType, "a Tensor on ", tensor.device,
         " cannot be a NumPy array; hotops.copy brings it to the host");
  }
  const nb::object owner =
      copy.ptr() == Py_True ? nb::borrow(self) : nb::cast(marked_as_exported(tensor));
  Layout layout;
  void* data = tensor.read({"self"}, layout).data;
  const nb::object array = view_as_numpy(Operand({"self"}, layout), data, tensor.read_only, owner);
  const nb::module_ numpy = nb::module_::import_("numpy");
  if (copy.is_none()) return numpy.attr("asarray")(array, dtype);  // NumPy 1 has no copy=None
  return numpy.attr("array")(array, dtype, "copy"_a = copy);
}

// The exchange table is C, so errors leave as Python's.
template <class Body>
int report_errors(Body body) {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    set_python_error(error, nullptr);
    return -1;
  }
}

const Tensor& expect_tensor(void* object) {
  auto* python = static_cast<PyObject*>(object);
  if (Py_TYPE(python) != tensor_type) refuse_type({"object"}, python, "a hotops.Tensor");
  return tensor_of(python);
}

int allocate_like(DLTensor* prototype, DLManagedTensorVersioned** out, void* context,
                  void (*set_error)(void*, const char* kind, const char* message)) {
  try {
    DLTensor dense = *prototype;
    dense.strides = nullptr;
    Layout layout;
    read_dlpack(dense, {"prototype"}, layout);
    Operand description({"prototype"}, Layout{});
    description.device = layout.device();
    description.describe_new(layout.dtype(), {layout.shape, layout.rank()});
    backend_for(description.device, description.name);
    *out = export_versioned(Tensor::allocate(description));
    return 0;
  } catch (const std::bad_alloc&) {
    set_error(context, "MemoryError", "out of memory");
  } catch (const std::exception& error) {
    set_error(context, "ValueError", error.what());
  }
  return -1;
}

constinit DLPackExchangeAPI exchange_table{
    {{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}, nullptr},
    allocate_like,
    [](void* object, DLManagedTensorVersioned** out) {
      return report_errors([&] { *out = export_versioned(expect_tensor(object)); });
    },
    [](DLManagedTensorVersioned* managed, void** out) {
      return report_errors(
          [&] { *out = nb::cast(wrap_tensor(make_capsule(managed))).release().ptr(); });
    },
    [](void* object, DLTensor* out) {
      return report_errors([&] { *out = describe_as_dlpack(expect_tensor(object)); });
    },
    [](DLDeviceType, int32_t, void** stream) {
      *stream = nullptr;  // a Tensor has no framework, so it works on the default stream
      return 0;
    },
};

}  // namespace

DLManagedTensorVersioned* export_versioned(Tensor tensor) {
  const uint64_t flags = tensor.read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  auto* managed = export_as<DLManagedTensorVersioned>(std::move(tensor));
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = flags;
  return managed;
}

void bind_tensor_export(nb::class_<Tensor>& type) {
  type.def("__dlpack__", to_capsule, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", dlpack_device)
      .def("__array__", to_numpy, "dtype"_a = nb::none(), "copy"_a = nb::none());
  type.attr("__dlpack_c_exchange_api__") =
      checked(PyCapsule_New(&exchange_table, kExchangeCapsule, nullptr));
}

}  // namespace hotops::python
