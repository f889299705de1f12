#pragma once

// CNNL's handles and descriptors, and its errors.

#include <cnnl.h>

#include <memory>
#include <type_traits>

#include "backends/library/primitives.h"

namespace hotops::cambricon {

[[noreturn, gnu::cold]] void raise(cnnlStatus_t status, const char* action);

inline void check(cnnlStatus_t status, const char* action) {
  if (status != CNNL_STATUS_SUCCESS) raise(status, action);
}

// For the calls that build a plan.
inline void check(cnnlStatus_t status) { check(status, "prepare a CNNL call"); }

// This thread's, for the current device.
cnnlHandle_t handle();
cnnlHandle_t handle_on(void* stream);

// Copies share the object.
template <class Object, auto create, auto destroy>
class Owned {
 public:
  Owned() {
    Object made = nullptr;
    check(create(&made));
    object_.reset(made, destroy);
  }

  operator Object() const { return object_.get(); }

 private:
  std::shared_ptr<std::remove_pointer_t<Object>> object_;
};

#define HOTOPS_CNNL_OWNED(name) Owned<cnnl##name##_t, cnnlCreate##name, cnnlDestroy##name>

// CNNL_DTYPE_INVALID for one that hotops does not send.
cnnlDataType_t type_of(DType dtype);

class Descriptor : public HOTOPS_CNNL_OWNED(TensorDescriptor) {
 public:
  explicit Descriptor(const library::Tensor& tensor);
  // Dense.
  Descriptor(DType dtype, const Shape& shape)
      : Descriptor({dtype, shape, row_major_strides(shape)}) {}
};

template <class Object, class Attribute, class Value>
void set_attribute(auto set, const Object& object, Attribute attribute, Value value) {
  check(set(object, attribute, &value, sizeof value));
}

// Asks one of the functions whose last parameter receives the size of a workspace.
template <class... Arguments>
size_t workspace_bytes(auto ask, const Arguments&... arguments) {
  size_t bytes = 0;
  check(ask(handle(), arguments..., &bytes));
  return bytes;
}

}  // namespace hotops::cambricon
