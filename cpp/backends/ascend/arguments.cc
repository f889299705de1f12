#include "backends/ascend/arguments.h"

#include <algorithm>

#include "backends/ascend/status.h"

namespace hotops::ascend {
namespace {

// An executor is rebound only to addresses that are aligned to this. So a tensor is described as a
// view, at an offset, of storage that starts at such an address.
constexpr uintptr_t kStorageAlignment = 32;

int64_t offset_in_storage(const std::byte* data) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(data) % kStorageAlignment);
}

// Float8 is only moved, as bytes.
aclDataType vendor_type(DType dtype) {
  constexpr aclDataType kTypes[] = {ACL_DT_UNDEFINED, ACL_BOOL,   ACL_UINT8,   ACL_UINT16,
                                    ACL_UINT32,       ACL_UINT64, ACL_INT8,    ACL_INT16,
                                    ACL_INT32,        ACL_INT64,  ACL_FLOAT16, ACL_BF16,
                                    ACL_FLOAT,        ACL_DOUBLE, ACL_UINT8,   ACL_UINT8};
  static_assert(std::size(kTypes) == kDTypeCount);
  return kTypes[static_cast<int>(dtype)];
}

template <class T>
T* created(T* object) {
  if (object == nullptr) raise(ACL_ERROR_BAD_ALLOC, "describe an argument");
  return object;
}

aclTensor* create_tensor(const library::Tensor& layout, std::byte* data) {
  const auto& [dtype, shape, strides] = layout;
  const int64_t offset = offset_in_storage(data) / size_of(dtype);
  int64_t span = offset + 1;
  for (int axis = 0; axis < shape.rank(); ++axis) span += (shape[axis] - 1) * strides[axis];
  const Shape storage = offset == 0 && layout.is_dense() ? shape : Shape{span};
  return created(aclCreateTensor(shape.begin(), shape.rank(), vendor_type(dtype), strides.begin(),
                                 offset, ACL_FORMAT_ND, storage.begin(), storage.rank(),
                                 data - offset_in_storage(data)));
}

}  // namespace

template <class T>
T* Descriptors::own(T* object, aclnnStatus (*destroy)(const T*)) {
  owned_.push_back(std::shared_ptr<const T>(created(object), destroy));
  return object;
}

aclTensor* Descriptors::make(const Place& place, const Addresses& addresses) {
  std::byte* data = addresses.of(place);
  aclTensor* tensor = own(create_tensor(place.layout, data), aclDestroyTensor);
  bindings_.push_back({place, tensor, data});
  return tensor;
}

aclTensorList* Descriptors::make(const ListOf& list, const Addresses& addresses) {
  const aclTensor* tensor = create_tensor(list.tensor.layout, addresses.of(list.tensor));
  aclTensorList* owner = aclCreateTensorList(&tensor, 1);
  if (owner == nullptr) aclDestroyTensor(tensor);
  return own(owner, aclDestroyTensorList);
}

aclScalar* Descriptors::make(Float number, const Addresses&) {
  auto value = static_cast<float>(number.value);
  return own(aclCreateScalar(&value, ACL_FLOAT), aclDestroyScalar);
}

aclScalar* Descriptors::make(Integer number, const Addresses&) {
  return own(aclCreateScalar(&number.value, ACL_INT64), aclDestroyScalar);
}

aclIntArray* Descriptors::make(const Integers& numbers, const Addresses&) {
  if (numbers.empty()) return nullptr;
  return own(aclCreateIntArray(numbers.data(), numbers.size()), aclDestroyIntArray);
}

bool Descriptors::fit(const Addresses& addresses) const {
  return std::ranges::all_of(bindings_, [&](const Binding& binding) {
    return offset_in_storage(addresses.of(binding.place)) == offset_in_storage(binding.data);
  });
}

void Descriptors::rebind(aclOpExecutor* executor, const Addresses& addresses) {
  for (size_t index = 0; index < bindings_.size(); ++index) {
    Binding& binding = bindings_[index];
    std::byte* data = addresses.of(binding.place);
    if (data == binding.data) continue;
    check(aclSetTensorAddr(executor, index, binding.tensor, data - offset_in_storage(data)),
          "give an executor a new address");
    binding.data = data;
  }
}

}  // namespace hotops::ascend
