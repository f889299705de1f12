#pragma once

// What DLPack does not say of a torch tensor.

#include "bindings/torch_library.h"
#include "bindings/view.h"
#include "core/operand.h"

namespace hotops::python {

[[gnu::cold]] const char* check_by_torch_rules(PyObject* tensor, ArgumentName name, Access access);

// Whether the storage has memory, and holds every element. Torch has no negative strides.
[[gnu::always_inline]] inline bool lies_in_storage(const TorchLibrary& torch, TorchHandle tensor,
                                                   const Layout& layout, const void* data) {
  int64_t first = 0, bytes = 0;
  torch.get_storage_offset(tensor, &first);
  torch.get_storage_size(tensor, &bytes);
  uint64_t last = first;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    last += static_cast<uint64_t>(layout.shape[axis] - 1) * layout.strides[axis];
  }
  const int shift = size_log2(layout.dtype());
  return last < static_cast<uint64_t>(bytes) >> shift &&
         reinterpret_cast<intptr_t>(data) != first << shift;
}

// DLPack gives int4 and its kin as int8 and uint8.
[[gnu::always_inline]] inline bool has_exported_dtype(const TorchLibrary& torch, TorchHandle tensor,
                                                      DType exported) {
  if (size_of(exported) != 1) return true;
  int32_t dtype = 0;
  torch.get_dtype(tensor, &dtype);
  return dtype == torch.dtypes[static_cast<int>(exported)];
}

// Throws unless the memory that was exported as `layout` and `data` holds the tensor's values.
// Gives why it may not be written, as `View` does.
[[gnu::always_inline]] inline const char* check_torch_tensor(PyObject* object, ArgumentName name,
                                                             Access access, const Layout& layout,
                                                             const void* data) {
  if (const TorchLibrary* torch = torch_library) [[likely]] {
    const TorchHandle tensor = torch->handle_of(object);
    if (lies_in_storage(*torch, tensor, layout, data) && !torch->is_neg(tensor) &&
        has_exported_dtype(*torch, tensor, layout.dtype()) &&
        (access == Access::kRead || !torch->requires_grad(tensor))) [[likely]] {
      return nullptr;
    }
  }
  return check_by_torch_rules(object, name, access);
}

// The memory of a torch tensor that a hotops.Tensor shares. Its owner may still move or free it.
class TorchLoan {
 public:
  TorchLoan() = default;
  // `alias` is a tensor that no one else has, and must outlive this.
  explicit TorchLoan(PyObject* alias);

  // Null if the memory is not torch's.
  PyObject* alias() const { return alias_; }
  bool starts_at(const void* data) const { return reinterpret_cast<intptr_t>(data) == address_; }
  // By how many bytes the memory has moved. Throws if it has become too small.
  ptrdiff_t shift(ArgumentName name) const;

 private:
  PyObject* alias_ = nullptr;
  intptr_t address_ = 0;
  int64_t storage_bytes_ = 0;
};

// A row-major CPU tensor in torch's own memory, which `resize_` can grow.
nb::object new_torch_tensor(const Operand& result, void*& data);

}  // namespace hotops::python
