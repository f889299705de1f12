#include "bindings/torch_library.h"

#include <dlfcn.h>

namespace hotops::python {
namespace {

// c10::impl::raw_local_dispatch_key_set, a thread_local that starts with the included keys.
constexpr const char* kLocalKeys = "_ZN3c104impl26raw_local_dispatch_key_setE";

template <class Function>
bool find(void* module, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(module, name));
  return function != nullptr;
}

bool find_constant(void* module, const std::string& name, int32_t& value) {
  int32_t (*get)() = nullptr;
  if (!find(module, name.c_str(), get)) return false;
  value = get();
  return true;
}

// A C++ name spells its parameters' types, so a function that changes is not found.
bool find_functions(TorchLibrary& torch) {
  void* module = torch.module;
  for (int index = 1; index < kDTypeCount; ++index) {
    const std::string name = join({"aoti_torch_dtype_", static_cast<DType>(index)});
    if (!find_constant(module, name, torch.dtypes[index])) return false;
  }
  find(module, "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor", torch.describe);
  return dlsym(module, kLocalKeys) != nullptr &&
         find_constant(module, "aoti_torch_device_type_cpu", torch.cpu) &&
         find(module, "aoti_torch_get_data_ptr", torch.get_data_ptr) &&
         find(module, "aoti_torch_get_dtype", torch.get_dtype) &&
         find(module, "aoti_torch_get_storage_offset", torch.get_storage_offset) &&
         find(module, "aoti_torch_get_storage_size", torch.get_storage_size) &&
         find(module, "aoti_torch_grad_mode_is_enabled", torch.grad_mode_is_enabled) &&
         find(module, "aoti_torch_empty_strided", torch.empty_strided) &&
         find(module, "aoti_torch_delete_tensor_object", torch.delete_tensor) &&
         find(module, "_ZN2at6native6is_negERKNS_6TensorE", torch.is_neg) &&
         find(module, "_ZN2at6native12is_inferenceERKNS_6TensorE", torch.is_inference) &&
         find(module, "_ZNK3c1010TensorImpl13requires_gradEv",
              torch.implementation_requires_grad) &&
         find(module, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE", torch.bump_version) &&
         find(module, "_ZN2at4impl27torch_function_mode_enabledEv",
              torch.function_mode_is_enabled) &&
         find(module, "_Z16THPVariable_WrapRKN2at10TensorBaseE", torch.wrap);
}

// An at::Tensor is one pointer, which some versions put after a flag in the Python object.
bool find_handle(TorchLibrary& torch, nb::handle sample, uintptr_t pointer) {
  for (const size_t offset : {sizeof(PyObject), sizeof(PyObject) + sizeof(void*)}) {
    torch.handle_offset = offset;
    if (*reinterpret_cast<uintptr_t*>(torch.handle_of(sample.ptr())) == pointer) return true;
  }
  return false;
}

const TorchLibrary* find_library() {
  const nb::object facts = ask_torch_rules("library_facts");
  if (facts.is_none()) return nullptr;
  TorchLibrary torch{};
  torch.module = dlopen(nb::bytes(facts.attr("path")).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  torch.inference_keys = nb::cast<uint64_t>(facts.attr("inference_keys"));
  torch.forward_ad = nb::object(facts.attr("forward_ad")).release().ptr();
  const bool is_whole =
      torch.module != nullptr && find_functions(torch) &&
      find_handle(torch, nb::getattr(facts, "sample"), nb::cast<uintptr_t>(facts.attr("pointer")));
  return is_whole ? new TorchLibrary(torch) : nullptr;
}

bool is_settled = false;

}  // namespace

const TorchLibrary* torch_library = nullptr;

uint64_t TorchLibrary::changed_keys() const {
  thread_local const uint64_t* keys = nullptr;
  if (keys == nullptr) [[unlikely]] {
    keys = static_cast<const uint64_t*>(dlsym(module, kLocalKeys));
  }
  return *keys;
}

void load_torch_library() {
  if (is_settled) return;
  torch_library = find_library();
  is_settled = true;
}

void bind_torch_library(nb::module_& module) {
  module.def("use_torch_library", [](bool is_used) {
    is_settled = true;
    torch_library = is_used ? find_library() : nullptr;
    return torch_library != nullptr;
  });
}

}  // namespace hotops::python
