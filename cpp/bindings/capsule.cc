#include "bindings/capsule.h"

#include <string_view>

#include "core/dlpack_view.h"

namespace hotops::python {
namespace {

template <class Managed>
constexpr const char* kName = "dltensor";
template <>
constexpr const char* kName<DLManagedTensorVersioned> = "dltensor_versioned";

template <class Managed>
Managed* unused_tensor(PyObject* capsule) {
  if (!PyCapsule_IsValid(capsule, kName<Managed>)) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kName<Managed>));
}

template <class Managed>
void free_tensor(Managed* managed) {
  if (managed == nullptr || managed->deleter == nullptr) return;
  const nb::error_scope pending;  // the deleter may run Python code
  in_python(managed->deleter, managed);
}

template <class Managed>
nb::object wrap(Managed* managed) {
  PyObject* capsule = PyCapsule_New(
      managed, kName<Managed>, [](PyObject* dying) { free_tensor(unused_tensor<Managed>(dying)); });
  if (capsule == nullptr) free_tensor(managed);
  return checked(capsule);
}

}  // namespace

nb::object make_capsule(DLManagedTensor* managed) { return wrap(managed); }
nb::object make_capsule(DLManagedTensorVersioned* managed) { return wrap(managed); }

View read_capsule(PyObject* capsule, ArgumentName name, Layout& layout) {
  if (!PyCapsule_CheckExact(capsule)) {
    fail(ErrorKind::kType, name, " exported an object ", describe(capsule),
         ", expected a DLPack capsule");
  }
  if (const auto* managed = unused_tensor<DLManagedTensorVersioned>(capsule)) {
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
      fail(ErrorKind::kValue, name, " has DLPack version ", managed->version.major, ".",
           managed->version.minor, ", expected major version ", DLPACK_MAJOR_VERSION);
    }
    return {read_dlpack(managed->dl_tensor, name, layout),
            managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY   ? kIsReadOnly
            : managed->flags & DLPACK_FLAG_BITMASK_IS_COPIED ? "was exported as a copy"
                                                             : nullptr};
  }
  if (const auto* managed = unused_tensor<DLManagedTensor>(capsule)) {
    return {read_dlpack(managed->dl_tensor, name, layout), nullptr};
  }
  const char* label = PyCapsule_GetName(capsule);
  if (label != nullptr && std::string_view(label).starts_with("used_dltensor")) {
    fail(ErrorKind::kValue, name, " is a DLPack capsule that was already used, expected a new one");
  }
  fail(ErrorKind::kType, name, " is a capsule named '", label ? label : "",
       "', expected a DLPack capsule");
}

nb::object consume_capsule(PyObject* capsule) {
  if (auto* managed = unused_tensor<DLManagedTensorVersioned>(capsule)) {
    PyCapsule_SetName(capsule, "used_dltensor_versioned");
    return wrap(managed);
  }
  auto* managed = unused_tensor<DLManagedTensor>(capsule);
  PyCapsule_SetName(capsule, "used_dltensor");
  return wrap(managed);
}

}  // namespace hotops::python
