#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

#include "bindings/errors.h"
#include "core/dtype.h"

namespace hotops::python {

// An at::Tensor*, which torch's C interface calls an AtenTensorHandle.
using TorchHandle = struct TorchTensor*;

// What libtorch answers in nanoseconds, found by name in the loaded library. These only tell that
// a call is ordinary. The rules are in hotops._torch_rules, which is asked about every other call,
// and about all of them if this torch lacks a name.
struct TorchLibrary {
  TorchHandle handle_of(PyObject* tensor) const {
    return reinterpret_cast<TorchHandle>(reinterpret_cast<char*>(tensor) + handle_offset);
  }
  bool requires_grad(TorchHandle tensor) const {
    return implementation_requires_grad(*reinterpret_cast<void**>(tensor));
  }
  // The dispatch keys that this thread has turned on or off, which tracers and transforms do.
  uint64_t changed_keys() const;

  void (*describe)(TorchHandle, DLTensor*);  // may be null, and throws
  int32_t (*get_data_ptr)(TorchHandle, void**);
  int32_t (*get_dtype)(TorchHandle, int32_t*);
  int32_t (*get_storage_offset)(TorchHandle, int64_t*);
  int32_t (*get_storage_size)(TorchHandle, int64_t*);
  bool (*is_neg)(TorchHandle);
  bool (*is_inference)(TorchHandle);
  bool (*implementation_requires_grad)(void*);
  void (*bump_version)(TorchHandle);
  bool (*grad_mode_is_enabled)();
  bool (*function_mode_is_enabled)();
  int32_t (*empty_strided)(int64_t rank, const int64_t* shape, const int64_t* strides,
                           int32_t dtype, int32_t device_type, int32_t device_index, TorchHandle*);
  int32_t (*delete_tensor)(TorchHandle);
  PyObject* (*wrap)(TorchHandle);

  int32_t dtypes[kDTypeCount];
  int32_t cpu;
  uint64_t inference_keys;  // what `changed_keys` gives in inference mode
  PyObject* forward_ad;     // the globals of torch.autograd.forward_ad
  size_t handle_offset;
  void* module;
};

// Null if this torch lacks a part of it, or before `load_torch_library`.
extern const TorchLibrary* torch_library;

// Once a torch tensor has been seen.
void load_torch_library();

inline constinit LazyModule ask_torch_rules{"hotops._torch_rules"};

void bind_torch_library(nb::module_& module);

}  // namespace hotops::python
