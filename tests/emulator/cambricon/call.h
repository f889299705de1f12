#pragma once

// What every call of the emulated CNNL checks. It refuses whatever CNNL is not known to take.

#include <cnnl.h>

#include <functional>
#include <initializer_list>
#include <source_location>

#include "emulator/arithmetic.h"
#include "emulator/objects.h"

namespace emulator::cambricon {

using namespace library;
using enum Type;

using Types = std::initializer_list<Type>;
#define REAL_TYPES kFloat16, kBFloat16, kFloat32

Type type_of(cnnlDataType_t dtype);

// Refuses the call with CNNL_STATUS_BAD_PARAM.
void require(bool holds, const char* rule);
void require_type(const Tensor& tensor, Types allowed);
void require_alike(const Tensor& a, const Tensor& b);
void require_axis(const Tensor& tensor, int axis);

// Turns a refusal into its status, and prints its rule as CNNL would.
cnnlStatus_t answer(const std::function<void()>& body,
                    std::source_location caller = std::source_location::current());

template <class T>
std::shared_ptr<T> live(const void* object) {
  const std::shared_ptr<T> found = find<T>(object);
  require(found != nullptr, "a descriptor must be alive, and of its kind");
  return found;
}

// Without an address.
Tensor described(cnnlTensorDescriptor_t descriptor);

// Every call asks for some workspace, so that none is forgotten.
size_t workspace_for(const Tensor& tensor);
cnnlStatus_t tell_workspace(cnnlHandle_t handle, cnnlTensorDescriptor_t sized_by, size_t* size);

void require_handle(cnnlHandle_t handle);

// The arguments of a call that queues work.
class Call {
 public:
  explicit Call(cnnlHandle_t handle);

  template <class T>
  T use(const void* object) {
    const std::shared_ptr<T> found = live<T>(object);
    used_.push_back(found);
    return *found;
  }

  Tensor strided_input(cnnlTensorDescriptor_t descriptor, const void* data);
  Tensor input(cnnlTensorDescriptor_t descriptor, const void* data);
  // After the inputs, which it may not overlap.
  Tensor strided_output(cnnlTensorDescriptor_t descriptor, void* data);
  Tensor output(cnnlTensorDescriptor_t descriptor, void* data);
  // The next output may be exactly an input.
  void allow_in_place() { is_in_place_ = true; }
  // After the tensors.
  void workspace(void* address, size_t bytes, size_t needed);

  void launch(std::function<void()> work);

 private:
  Tensor tensor(cnnlTensorDescriptor_t descriptor, const void* data);

  void* stream_;
  bool is_in_place_ = false;
  std::vector<Tensor> tensors_;
  std::vector<std::weak_ptr<Object>> used_;
  void* workspace_ = nullptr;
  size_t workspace_bytes_ = 0;
};

// The values of a descriptor that is set one attribute at a time.
template <int kCount>
struct Attributes : Object {
  int32_t values[kCount] = {};
};

template <class Holder>
cnnlStatus_t set_attribute(const void* object, int attribute, const void* value, size_t size,
                           bool is_bool = false) {
  return answer([&] {
    require(size == (is_bool ? sizeof(bool) : sizeof(int32_t)), "an attribute must have its size");
    live<Holder>(object)->values[attribute] =
        static_cast<int32_t>(read_number(value, is_bool ? kBool : kInt32));
  });
}

}  // namespace emulator::cambricon

#define EMULATED_LIFETIME(name, Handle, Holder)                                          \
  cnnlStatus_t cnnlCreate##name(Handle* object) {                                        \
    *object = static_cast<Handle>(emulator::library::adopt(std::make_shared<Holder>())); \
    return CNNL_STATUS_SUCCESS;                                                          \
  }                                                                                      \
  cnnlStatus_t cnnlDestroy##name(Handle object) {                                        \
    return emulator::library::destroy<Holder>(object) ? CNNL_STATUS_SUCCESS              \
                                                      : CNNL_STATUS_BAD_PARAM;           \
  }
