#include "bindings/recording.h"

#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/producer.h"
#include "bindings/tensor.h"
#include "core/observed_call.h"

namespace hotops::python {
namespace {

using Contents = FrameworkWork::Contents;
using Integers = std::vector<int64_t>;

// Never destroyed, since a graph may outlive the interpreter.
auto& open = *new std::vector<Recording*>;

// Unlike the system's, it is never given to another thread.
uint64_t this_thread() { return PyThreadState_GetID(PyThreadState_Get()); }

// What hotops._watchers calls for each tensor that a framework makes or writes.
nb::object listener_for(std::weak_ptr<FrameworkWork> weak) {
  return nb::cpp_function([weak](uintptr_t address, int64_t element_bytes, const Integers& shape,
                                 const Integers& strides, int contents) {
    const std::shared_ptr<FrameworkWork> work = weak.lock();
    if (!work) return;
    const Region region(reinterpret_cast<void*>(address), element_bytes, shape, strides);
    work->note(region, static_cast<Contents>(contents));
  });
}

}  // namespace

Recording::Recording()
    : thread_(this_thread()),
      numpy_allocations_(std::in_place,
                         [weak = std::weak_ptr(framework_work)](void* data, size_t bytes) {
                           if (const auto work = weak.lock()) {
                             work->note({data, static_cast<int64_t>(bytes)}, Contents::kComputed);
                           }
                         }) {
  static constinit LazyModule module{"hotops._watchers"};
  watchers_ = module("Watchers", listener_for(framework_work));
}

void Recording::start() {
  open.push_back(this);
  ++observers;
  call_member(watchers_, "start");
}

Recording::~Recording() {
  const nb::error_scope pending;
  if (!stop()) PyErr_Clear();  // at exit, modules may be gone
}

bool Recording::stop() {
  if (std::erase(open, this) == 0) return true;
  --observers;
  numpy_allocations_.reset();
  const auto close = [&] {
    return nb::steal(in_python(PyObject_CallMethod, watchers_.ptr(), "close", nullptr));
  };
  if (close()) return true;
  const nb::error_scope interrupt;  // which must not leave a watcher on the thread
  if (!close()) PyErr_Clear();
  return false;
}

std::vector<std::shared_ptr<Recording>> Recording::of_thread() {
  std::vector<std::shared_ptr<Recording>> found;
  for (Recording* recording : open) {
    if (recording->thread_ == this_thread()) found.push_back(recording->shared_from_this());
  }
  return found;
}

void Recording::expect_replayable(std::span<const RecordedCall> coming) const {
  // The contents of these tensors are about to be read, so their memory must still be there.
  for (const RecordedCall& call : coming) {
    for_each_tensor(call, [&](int, const Region& region) { tensors.expect_unmoved(region); });
  }
  framework_work->expect_unread_by(coming);
}

void Recording::expect_not_new(const WatchedTensor& tensor) const {
  nb::object source = tensor.object;
  if (Py_TYPE(source.ptr()) == tensor_type) source = wrapped_by(tensor_of(source.ptr()));
  if (!producer_of(source.ptr()).is_immutable) return;
  const nb::object is_new = call_member(watchers_, "is_new", source);
  if (is_new.ptr() == Py_True) refuse_framework_work(tensor.name, tensor.operator_name);
}

void Recording::add(std::span<const RecordedCall> ran, std::span<const WatchedTensor> used) {
  for (const WatchedTensor& tensor : used) expect_not_new(tensor);
  for (const WatchedTensor& tensor : used) tensors.add(tensor);
  calls.insert(calls.end(), ran.begin(), ran.end());
  framework_work->note_run(ran);
  // A copy that is under way will change its output later.
  if (std::ranges::any_of(ran, &RecordedCall::leaves_host_in_use)) return;
  for (const WatchedTensor& tensor : used) {
    if (tensor.is_in_frameworks_reach()) framework_work->keep_eye_on(tensor.region());
  }
}

void Recording::note_export(const Region& region, std::shared_ptr<void> memory) {
  exported_.push_back(std::move(memory));
  framework_work->keep_eye_on(region);
}

}  // namespace hotops::python
