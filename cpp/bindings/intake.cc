#include "bindings/intake.h"

#include "bindings/capsule.h"
#include "bindings/duck.h"
#include "bindings/names.h"
#include "bindings/packed_weight.h"
#include "bindings/tensor.h"
#include "bindings/torch_tensor.h"
#include "bindings/values.h"
#include "core/backend.h"
#include "core/dlpack_view.h"

namespace hotops::python {
namespace {

// Completes what an export says of a torch tensor.
[[gnu::always_inline]] inline View of_torch(View view, PyObject* object, ArgumentName name,
                                            Access access, const Layout& layout,
                                            Borrowed& borrowed) {
  borrowed.from_torch = true;
  const char* why_read_only = check_torch_tensor(object, name, access, layout, view.data);
  return {view.data, why_read_only != nullptr ? why_read_only : view.why_read_only};
}

// What torch's exchange table would call, at half the cost. The table words the errors.
[[gnu::always_inline]] inline bool describe_directly(PyObject* object, DLTensor& tensor) try {
  const TorchLibrary* torch = torch_library;
  if (torch == nullptr || torch->describe == nullptr) return false;
  torch->describe(torch->handle_of(object), &tensor);
  return true;
} catch (const std::exception&) {
  return false;
}

void* borrow_exchange(PyObject* object, const Producer& producer, ArgumentName name,
                      Layout& layout) {
  DLTensor tensor;
  if (in_python(producer.exchange->dltensor_from_py_object_no_sync, object, &tensor) != 0)
    refuse_export(name);
  return read_dlpack(tensor, name, layout);
}

// The type of a torch tensor's device if a vendor's fork added it, such as "npu", or else None.
nb::object plugin_of(PyObject* tensor, ArgumentName name) {
  return exported(try_call(nb::getattr(ask_producers.get(), "plugin_of"), nb::handle(tensor)),
                  name);
}

// Duck typing names the vendor, which DLPack does not, and works where a fork has no DLPack.
View read_plugin(PyObject* object, ArgumentName name, Access access, Layout& layout,
                 Borrowed& borrowed) {
  return of_torch(read_duck(object, name, Access::kRead, layout), object, name, access, layout,
                  borrowed);
}

// Whether the back end that holds the plugins' DLPack code is that of this tensor's vendor.
[[gnu::noinline]] bool is_for_loaded_backend(PyObject* object, ArgumentName name) {
  const nb::object type = plugin_of(object, name);
  const Backend* backend = find_backend(Device{kDLExtDev, 0});
  return backend != nullptr && !type.is_none() && utf8_of(type.ptr()) == backend->device_name();
}

View read_exchange(PyObject* object, const Producer& producer, ArgumentName name, Access access,
                   Layout& layout, Borrowed& borrowed) {
  // Only the owning export has the read-only flag.
  if (access == Access::kRead && producer.exchange->dltensor_from_py_object_no_sync != nullptr) {
    return {borrow_exchange(object, producer, name, layout), nullptr};
  }
  DLManagedTensorVersioned* managed = nullptr;
  if (in_python(producer.exchange->managed_tensor_from_py_object_no_sync, object, &managed) != 0) {
    refuse_export(name);
  }
  return read_capsule(borrowed.emplace_back(make_capsule(managed)).ptr(), name, layout);
}

// Asks for a versioned capsule first, since only that can say that a tensor is read-only.
PyObject* export_without_stream(PyObject* object) {
  static PyObject* const keywords =
      nb::make_tuple(nb::handle(intern("max_version"))).release().ptr();
  static PyObject* const version =
      nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION).release().ptr();
  PyObject* arguments[] = {object, version};
  PyObject* capsule = in_python(PyObject_VectorcallMethod, names().dlpack, arguments, 1, keywords);
  if (capsule != nullptr || !PyErr_ExceptionMatches(PyExc_TypeError)) return capsule;
  PyErr_Clear();
  return in_python(PyObject_CallMethodNoArgs, object, names().dlpack);
}

// `make_export` gives an object's capsule, or null with an error.
template <class Export>
View read_export(PyObject* object, const Producer& producer, ArgumentName name, Access access,
                 Layout& layout, Borrowed& borrowed, Export make_export) {
  // Torch's `__dlpack__` refuses a tensor that requires grad.
  const bool has_grad =
      producer.is_torch &&
      checked(in_python(PyObject_GetAttr, object, names().requires_grad)).ptr() == Py_True;
  const nb::object plain =
      has_grad ? checked(in_python(PyObject_CallMethodNoArgs, object, names().detach))
               : nb::borrow(object);
  borrowed.push_back(exported(make_export(plain.ptr()), name));
  const View view = read_capsule(borrowed.back().ptr(), name, layout);
  if (producer.is_torch) return of_torch(view, object, name, access, layout, borrowed);
  return {view.data, producer.is_immutable ? "is immutable, so read-only" : view.why_read_only};
}

// The host if the object does not say.
Device announced_device(PyObject* object) {
  const nb::object answer =
      nb::steal(in_python(PyObject_CallMethodNoArgs, object, names().dlpack_device));
  int type = 0, id = 0;
  if (answer.is_valid() && in_python(PyArg_Parse, answer.ptr(), "(ii)", &type, &id) != 0) {
    return from_dlpack(DLDevice{static_cast<DLDeviceType>(type), id});
  }
  if (!PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
  PyErr_Clear();
  return kHost;
}

View read_protocol(PyObject* object, const Producer& producer, ArgumentName name, Access access,
                   Layout& layout, Borrowed& borrowed) {
  if (producer.is_torch && !plugin_of(object, name).is_none()) {
    return read_plugin(object, name, access, layout, borrowed);
  }
  const Device device = announced_device(object);
  if (device.type != kDLCUDA && device.type != kDLExtDev) {
    return read_export(object, producer, name, access, layout, borrowed, export_without_stream);
  }
  layout.set_head(DType::kNone, 0, kNoMemory, device);
  borrowed.push_back(nb::borrow(object));
  return {nullptr, nullptr};
}

[[gnu::noinline]] View read_slowly(PyObject* object, Producer producer, ArgumentName name,
                                   Access access, Layout& layout, Borrowed& borrowed) {
  switch (producer.route) {
    case Route::kNumPy:
      return read_numpy(object, name, layout);
    case Route::kExchange: {
      const View view = read_exchange(object, producer, name, access, layout, borrowed);
      return producer.is_torch ? of_torch(view, object, name, access, layout, borrowed) : view;
    }
    case Route::kProtocol:
      return read_protocol(object, producer, name, access, layout, borrowed);
    case Route::kCapsule:
      return read_capsule(object, name, layout);
    case Route::kByInstance:
      if (in_python(PyObject_HasAttr, object, names().dlpack))
        return read_protocol(object, producer, name, access, layout, borrowed);
      if (in_python(PyObject_HasAttr, object, names().data_ptr))
        return read_duck(object, name, access, layout);
      break;
    case Route::kRefused: {
      const nb::object reason = ask_producers("refusal", nb::handle(object).type());
      fail(ErrorKind::kType, name, " is ", describe(object), ", ",
           std::string(utf8_of(reason.ptr())));
    }
    default:
      break;
  }
  refuse_type(name, object, "a tensor");
}

}  // namespace

bool is_tensor_by_route(PyObject* object) {
  const Route route = producer_of(object).route;
  if (route != Route::kByInstance) return route != Route::kNotATensor;
  return in_python(PyObject_HasAttr, object, names().data_ptr) ||
         in_python(PyObject_HasAttr, object, names().dlpack);
}

View read_for_stream(PyObject* object, ArgumentName name, Access access, void* stream,
                     Layout& layout, Borrowed& borrowed) {
  // DLPack spells CUDA's default stream 1, and that of other devices None.
  const nb::object spelt = stream != nullptr ? nb::int_(reinterpret_cast<intptr_t>(stream))
                           : layout.device().type == kDLCUDA ? nb::object(nb::int_(1))
                                                             : nb::none();
  const nb::object function = nb::getattr(ask_producers.get(), "export_for_stream");
  return read_export(object, Producer(producer_of(object)), name, access, layout, borrowed,
                     [&](nb::handle plain) { return try_call(function, plain, spelt); });
}

View read_by_route(PyObject* object, ArgumentName name, Access access, Layout& layout,
                   Borrowed& borrowed) {
  const Producer& producer = producer_of(object);
  if (producer.route == Route::kExchange && producer.is_torch &&
      producer.exchange->dltensor_from_py_object_no_sync != nullptr) {
    DLTensor tensor;
    if (!(producer.has_torchs_exchange && describe_directly(object, tensor)) &&
        in_python(producer.exchange->dltensor_from_py_object_no_sync, object, &tensor) != 0) {
      refuse_export(name);
    }
    void* data = read_dlpack(tensor, name, layout);
    if (tensor.device.device_type != kDLCPU) [[unlikely]] {
      if (tensor.device.device_type == kDLExtDev && !is_for_loaded_backend(object, name)) {
        return read_plugin(object, name, access, layout, borrowed);
      }
    }
    return of_torch({data, nullptr}, object, name, access, layout, borrowed);
  }
  if (producer.route == Route::kOwn) {
    const Tensor& tensor = tensor_of(object);
    if (tensor.torch_alias != nullptr) borrowed.from_torch = true;
    return tensor.read(name, layout);
  }
  if (producer.route == Route::kPacked) return read_packed(object, name, access, layout);
  return read_slowly(object, producer, name, access, layout, borrowed);
}

}  // namespace hotops::python
