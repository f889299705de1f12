#include "executor.h"

#include <atomic>

#include "emulator/work.h"
#include "status.h"

namespace emulator::ascend {
namespace {

constexpr uintptr_t kReboundAlignment = 32;
constexpr size_t kMaxRank = 8;

struct TensorObject : Object {
  Tensor view;
  int64_t offset_bytes, storage_bytes;
};

struct TensorList : Object {
  std::vector<const aclTensor*> owned;
};

struct Scalar : Object {
  Type type;
  Number value;
};

struct IntArray : Object {
  Sizes values;
};

std::atomic<bool> refuses_all_reuse, takes_tensors_for_pieces;

// Whether `next` begins in the bytes that a kernel may touch after the end of `tensor`.
bool crowds(const Tensor& tensor, const Tensor& next) {
  constexpr uintptr_t kBlock = 32;
  const uintptr_t end = reinterpret_cast<uintptr_t>(tensor.data) + tensor.span_bytes();
  const auto begin = reinterpret_cast<uintptr_t>(next.data);
  return end <= begin && begin < (end + kBlock - 1) / kBlock * kBlock + kBlock;
}

template <class T>
std::shared_ptr<T> argument(const void* handle) {
  if (handle == nullptr) throw Refusal{kNullArgument, "a required argument is null"};
  const std::shared_ptr<T> object = find<T>(handle);
  require(object != nullptr, "an argument has been destroyed");
  return object;
}

template <class Body>
aclnnStatus guarded(const std::string& name, Body body) try {
  return body();
} catch (const Refusal& refusal) {
  return refuse(refusal.status, name + ": " + refusal.reason);
}

template <class T>
aclnnStatus destroyed(const void* handle) {
  return destroy<T>(handle) ? ACL_SUCCESS : refuse(kBadArgument, "the object is not alive");
}

}  // namespace

std::optional<Type> type_of(aclDataType type) {
  constexpr aclDataType kInOrder[] = {ACL_BOOL, ACL_UINT8, ACL_UINT16, ACL_UINT32, ACL_UINT64,
                                      ACL_INT8, ACL_INT16, ACL_INT32,  ACL_INT64,  ACL_FLOAT16,
                                      ACL_BF16, ACL_FLOAT, ACL_DOUBLE};
  const auto* found = std::ranges::find(kInOrder, type);
  if (found == std::end(kInOrder)) return std::nullopt;
  return static_cast<Type>(found - kInOrder);
}

Tensor Preparation::tensor(const aclTensor* handle, bool is_written) {
  const auto object = argument<TensorObject>(handle);
  const Tensor& view = object->view;
  require(view.shape.size() <= kMaxRank, "a tensor has more than 8 axes");
  require(view.count() > 0, "empty tensors are not emulated");
  require(std::ranges::all_of(view.strides, [](int64_t stride) { return stride >= 0; }),
          "a stride is negative");
  require(
      object->offset_bytes >= 0 &&
          object->offset_bytes + static_cast<int64_t>(view.span_bytes()) <= object->storage_bytes,
      "a view leaves its storage");
  require(!is_written || !view.repeats_elements(), "an output repeats its elements");
  if (!view.is_dense()) need_workspace();  // for a contiguous copy
  tensors_.push_back({handle, view, object->offset_bytes, object->storage_bytes, is_written});
  objects_.push_back(handle);
  return view;
}

Tensor Preparation::only_input(const aclTensorList* handle) {
  const auto list = argument<TensorList>(handle);
  require(list->owned.size() == 1, "only lists of one tensor are emulated");
  objects_.push_back(handle);
  return input(list->owned[0]);
}

Number Preparation::number(const aclScalar* handle, Type converted_to) {
  const auto scalar = argument<Scalar>(handle);
  require(is_float(converted_to) || !is_float(scalar->type), "a float scalar meets integers");
  objects_.push_back(handle);
  return scalar->value;
}

Sizes Preparation::sizes(const aclIntArray* handle) {
  const auto array = argument<IntArray>(handle);
  objects_.push_back(handle);
  return array->values;
}

class Executor : public Object {
 public:
  Executor(const char* name, const std::function<Work(Preparation&)>& describe)
      : name_(name), work_(describe(prepared_)) {}

  uint64_t workspace_bytes() const { return prepared_.workspace_bytes_; }
  bool is_repeatable() const { return is_repeatable_; }

  void make_repeatable() {
    if (!prepared_.may_repeat_ || refuses_all_reuse) {
      throw Refusal{kInnerError, name_ + " cannot be repeated"};
    }
    is_repeatable_ = true;
  }

  void rebind(size_t index, const aclTensor* handle, void* storage) {
    require(is_repeatable_, "the executor is not repeatable");
    require(index < prepared_.tensors_.size() && prepared_.tensors_[index].handle == handle,
            "the index does not name this tensor");
    require(reinterpret_cast<uintptr_t>(storage) % kReboundAlignment == 0,
            "the address is not aligned to 32 bytes");
    Preparation::Argument& bound = prepared_.tensors_[index];
    bound.view.data = static_cast<std::byte*>(storage) + bound.offset_bytes;
  }

  aclnnStatus launch(const char* name, void* workspace, uint64_t bytes, void* stream,
                     std::weak_ptr<Executor> self) const {
    require(name_ == name, "the executor belongs to another operator");
    require(device_ == current_device(), "the executor belongs to another device");
    require(std::ranges::count(prepared_.objects_, nullptr, find_object) == 0,
            "an argument has been destroyed");
    require(bytes >= workspace_bytes() && (bytes == 0 || is_device_range(workspace, bytes)),
            "the workspace is too small");
    // A graph holds its own copy of each launch.
    CaptureStatus capture = CaptureStatus::kNone;
    if (const aclError status = translate(capture_status(stream, &capture))) return status;
    const bool must_live = is_repeatable_ && capture == CaptureStatus::kNone;
    return translate(enqueue(stream, [=, work = work_, tensors = checked_tensors()] {
      if (must_live && self.expired()) {
        fault(Status::kLaunchFailure, "an executor was destroyed before its work was done");
      }
      scribble(workspace, bytes);
      work(tensors);
      scribble(workspace, bytes);
    }));
  }

 private:
  std::vector<Tensor> checked_tensors() const {
    std::vector<Tensor> tensors;
    for (const Preparation::Argument& each : prepared_.tensors_) {
      const std::byte* storage = static_cast<std::byte*>(each.view.data) - each.offset_bytes;
      require(is_on_device(each.view) && is_device_range(storage, each.storage_bytes),
              "a tensor's storage is not memory of this device");
      for (const Preparation::Argument& other : prepared_.tensors_) {
        require(
            !each.is_written || !overlap(each.view, other.view) || coincide(each.view, other.view),
            "an output partly overlaps another tensor");
        require(!takes_tensors_for_pieces || !crowds(each.view, other.view),
                "a piece of an allocation lacks its 32 spare bytes");
      }
      tensors.push_back(each.view);
    }
    return tensors;
  }

  std::string name_;
  Preparation prepared_;
  Work work_;
  int device_ = current_device();
  bool is_repeatable_ = false;
};

aclnnStatus prepare(const char* name, uint64_t* workspace_bytes, aclOpExecutor** executor,
                    const std::function<Work(Preparation&)>& describe) {
  return guarded(std::string("aclnn") + name, [&] {
    if (const aclError status = check_context()) return status;
    if (should_fail(Failure::kBlas)) throw Refusal{kInnerError, "no kernel was found"};
    const auto made = std::make_shared<Executor>(name, describe);
    *workspace_bytes = made->workspace_bytes();
    *executor = static_cast<aclOpExecutor*>(adopt(made));
    return ACL_SUCCESS;
  });
}

aclnnStatus launch(const char* name, void* workspace, uint64_t workspace_bytes,
                   aclOpExecutor* handle, aclrtStream stream) {
  return guarded(std::string("aclnn") + name, [&] {
    const std::shared_ptr<Executor> executor = find<Executor>(handle);
    require(executor != nullptr, "the executor has been used up or destroyed");
    if (!executor->is_repeatable()) forget_object(handle);
    if (const aclError status = check_context()) return status;
    return executor->launch(name, workspace, workspace_bytes, stream, executor);
  });
}

}  // namespace emulator::ascend

using namespace emulator::ascend;

aclTensor* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType type,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storage_shape, uint64_t storage_rank, void* storage) {
  const std::optional<Type> known = type_of(type);
  if (!known || format != ACL_FORMAT_ND) return nullptr;
  const auto tensor = std::make_shared<TensorObject>();
  tensor->offset_bytes = offset * size_of(*known);
  tensor->storage_bytes = count_of({storage_shape, storage_shape + storage_rank}) * size_of(*known);
  tensor->view = {*known,
                  {shape, shape + rank},
                  {strides, strides + rank},
                  static_cast<std::byte*>(storage) + tensor->offset_bytes};
  return static_cast<aclTensor*>(adopt(tensor));
}

aclTensorList* aclCreateTensorList(const aclTensor* const* tensors, uint64_t count) {
  const auto list = std::make_shared<TensorList>();
  list->owned.assign(tensors, tensors + count);
  return static_cast<aclTensorList*>(adopt(list));
}

aclScalar* aclCreateScalar(void* value, aclDataType type) {
  const std::optional<Type> known = type_of(type);
  if (!known) return nullptr;
  const auto scalar = std::make_shared<Scalar>();
  scalar->type = *known;
  scalar->value = read_number(value, *known);
  return static_cast<aclScalar*>(adopt(scalar));
}

aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t count) {
  const auto array = std::make_shared<IntArray>();
  array->values.assign(values, values + count);
  return static_cast<aclIntArray*>(adopt(array));
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) { return destroyed<TensorObject>(tensor); }
aclnnStatus aclDestroyScalar(const aclScalar* scalar) { return destroyed<Scalar>(scalar); }
aclnnStatus aclDestroyIntArray(const aclIntArray* array) { return destroyed<IntArray>(array); }
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  return destroyed<Executor>(executor);
}

aclnnStatus aclDestroyTensorList(const aclTensorList* handle) {
  if (const auto list = find<TensorList>(handle))
    std::ranges::for_each(list->owned, aclDestroyTensor);
  return destroyed<TensorList>(handle);
}

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return guarded(__func__, [&] {
    argument<Executor>(executor)->make_repeatable();
    return ACL_SUCCESS;
  });
}

aclnnStatus aclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                             void* storage) {
  return guarded(__func__, [&] {
    argument<TensorObject>(tensor);
    argument<Executor>(executor)->rebind(index, tensor, storage);
    return ACL_SUCCESS;
  });
}

// CANN also refuses an executor that its own cache supplied, which can be any.
extern "C" [[gnu::visibility("default")]] void emulator_refuse_reuse(bool refuses) {
  refuses_all_reuse = refuses;
}

// Views of one tensor may touch, and nothing tells them from pieces of one allocation. So a test
// says when its calls have no such views.
extern "C" [[gnu::visibility("default")]] void emulator_take_tensors_for_pieces(bool takes) {
  takes_tensors_for_pieces = takes;
}
