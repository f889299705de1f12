#pragma once

// What the emulated aclnn operators share: their objects, and both phases.

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>

#include "emulator/aclnn.h"
#include "emulator/arithmetic.h"
#include "emulator/objects.h"

namespace emulator::ascend {

using namespace library;

constexpr aclnnStatus kNullArgument = 161001, kBadArgument = 161002, kInnerError = 561000;

struct Refusal {
  aclnnStatus status;
  std::string reason;
};

inline void require(bool holds, const char* rule) {
  if (!holds) throw Refusal{kBadArgument, rule};
}

std::optional<Type> type_of(aclDataType type);

// The tensors of one run, in the order in which phase one asked for them.
using Tensors = std::span<const Tensor>;
using Work = std::function<void(Tensors)>;

// Phase one of a call. Each argument is read through it, in the order of the signature. Numbers
// come by value, and so are baked into the work.
class Preparation {
 public:
  Tensor input(const aclTensor* handle) { return tensor(handle, false); }
  Tensor output(const aclTensor* handle) { return tensor(handle, true); }
  Tensor only_input(const aclTensorList* handle);
  Number number(const aclScalar* handle, Type converted_to);
  Sizes sizes(const aclIntArray* handle);

  // For an operator that copies within itself, or copies a tensor onto itself.
  void forbid_reuse() { may_repeat_ = false; }
  void need_workspace() { workspace_bytes_ += 1024; }

 private:
  friend class Executor;

  struct Argument {
    const aclTensor* handle;
    Tensor view;
    int64_t offset_bytes, storage_bytes;
    bool is_written;
  };

  Tensor tensor(const aclTensor* handle, bool is_written);

  std::vector<Argument> tensors_;
  std::vector<const void*> objects_;
  uint64_t workspace_bytes_ = 0;
  bool may_repeat_ = true;
};

aclnnStatus prepare(const char* name, uint64_t* workspace_bytes, aclOpExecutor** executor,
                    const std::function<Work(Preparation&)>& describe);
aclnnStatus launch(const char* name, void* workspace, uint64_t workspace_bytes,
                   aclOpExecutor* executor, aclrtStream stream);

inline void require_type(const Tensor& tensor, std::initializer_list<Type> types) {
  require(std::ranges::count(types, tensor.type) > 0, "a tensor has an unsupported dtype");
}

inline void require_floats(std::initializer_list<Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    require_type(tensor, {Type::kFloat32, Type::kFloat16, Type::kBFloat16});
    require(tensor.type == tensors.begin()->type, "the dtypes differ");
  }
}

inline void require_dense(std::initializer_list<Tensor> tensors) {
  for (const Tensor& tensor : tensors) require(tensor.is_dense(), "a tensor must be contiguous");
}

inline void require_shape(const Tensor& tensor, const Sizes& shape) {
  require(tensor.shape == shape, "a tensor has the wrong shape");
}

inline int axis_in(const Tensor& tensor, int64_t axis) {
  require(axis >= -tensor.rank() && axis < tensor.rank(), "the axis is out of range");
  return static_cast<int>(axis < 0 ? axis + tensor.rank() : axis);
}

inline Sizes resized(Sizes shape, int axis, int64_t length) {
  shape[axis] = length;
  return shape;
}

}  // namespace emulator::ascend

// Defines both phases of an operator. `work` is an expression of its arguments, which follow, and
// of the Preparation `call`.
#define DEFINE_ACLNN(Name, work, ...)                                                \
  aclnnStatus aclnn##Name(void* workspace, uint64_t bytes, aclOpExecutor* executor,  \
                          aclrtStream stream) {                                      \
    return launch(#Name, workspace, bytes, executor, stream);                        \
  }                                                                                  \
  aclnnStatus aclnn##Name##GetWorkspaceSize(__VA_ARGS__, uint64_t* bytes,            \
                                            aclOpExecutor** executor) {              \
    return prepare(#Name, bytes, executor, [&](Preparation& call) { return work; }); \
  }
