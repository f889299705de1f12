#include "bindings/watched.h"

#include <algorithm>
#include <utility>

#include "bindings/intake.h"
#include "bindings/tensor.h"

namespace hotops::python {
namespace {

using Check = WatchedTensor::Check;

// Views of views are short chains, but `base` is any object's to define.
constexpr int kMostOwners = 4;

View read_now(PyObject* object, ArgumentName name, void* stream, Layout& layout,
              Borrowed& exports) {
  const View view = read_tensor(object, name, Access::kRead, layout, exports);
  return awaits_stream(layout)
             ? read_for_stream(object, name, Access::kRead, stream, layout, exports)
             : view;
}

bool is_same(const Layout& a, const Layout& b) {
  if (a.head != b.head) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != b.shape[axis] || a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

nb::object attribute_or_none(nb::handle object, const char* name) {
  if (PyObject* found = in_python(PyObject_GetAttrString, object.ptr(), name)) {
    return nb::steal(found);
  }
  if (!PyErr_ExceptionMatches(PyExc_AttributeError)) throw nb::python_error();
  PyErr_Clear();
  return nb::none();
}

// What `object` is a view of, or None. A view keeps its address when NumPy frees its base's
// memory, and its old memory when torch gives its base another.
nb::object owner_of(nb::handle object) {
  if (Py_TYPE(object.ptr()) == tensor_type) return wrapped_by(tensor_of(object.ptr()));
  return attribute_or_none(object, producer_of(object.ptr()).is_torch ? "_base" : "base");
}

void watch_owners(std::vector<WatchedTensor>& watched) {
  const WatchedTensor view = watched.back();
  nb::object owner = view.object;
  for (int depth = 0; depth < kMostOwners && !(owner = owner_of(owner)).is_none(); ++depth) {
    const Producer producer = producer_of(owner.ptr());
    if (producer.route != Route::kNumPy && !producer.is_torch) continue;
    WatchedTensor held{owner, view.operator_name, view.name, Check::kMemory, false, {}, {}, {}};
    try {
      held.data =
          read_tensor(owner.ptr(), view.name, Access::kRead, held.layout, held.exports).data;
    } catch (const Error&) {
      continue;  // an array of records, say
    }
    if (!awaits_stream(held.layout)) watched.push_back(std::move(held));
  }
}

[[gnu::cold]] void explain_change(const WatchedTensor& tensor, const View& view,
                                  const Layout& layout) {
  const auto refuse = [&](auto... change) {
    fail(ErrorKind::kRuntime, tensor.name, " of ", tensor.operator_name, " ", change...,
         " since it was recorded. Write into a graph's tensors in place, or record it again");
  };
  if (view.data != tensor.data) refuse("has moved to other memory");
  const Operand was(tensor.name, tensor.layout), now(tensor.name, layout);
  if (tensor.check == Check::kMemory) {
    if (now.extent.begin <= was.extent.begin && now.extent.end >= was.extent.end) return;
    refuse("is a view of memory that has shrunk");
  }
  if (is_same(layout, tensor.layout)) refuse("has become read-only");
  refuse("has changed from ", was.dtype, was.shape, " with strides ", was.strides, " to ",
         now.dtype, now.shape, " with strides ", now.strides);
}

[[gnu::always_inline]] inline void expect_as_recorded(const WatchedTensor& tensor, void* stream,
                                                      Borrowed& exports) {
  Layout layout;
  View view{};
  try {
    view = read_now(tensor.object.ptr(), tensor.name, stream, layout, exports);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kValue) throw;
    layout.head = 0;  // its storage no longer holds it
  }
  if (view.data != tensor.data || !is_same(layout, tensor.layout) ||
      (tensor.is_written && view.why_read_only != nullptr)) [[unlikely]] {
    explain_change(tensor, view, layout);
  }
}

}  // namespace

bool WatchedTensor::is_in_frameworks_reach() const {
  if (check == Check::kMemory || layout.device() != kHost) return false;
  if (layout.packing() != PackedAs::kNothing) return false;
  if (Py_TYPE(object.ptr()) != tensor_type) return !producer_of(object.ptr()).is_immutable;
  const Tensor& tensor = tensor_of(object.ptr());
  return !tensor.read_only && (!tensor.owner->memory || !tensor.owner->exports.expired());
}

void watch(nb::handle object, const char* operator_name, ArgumentName name, bool is_written,
           const void* data, void* stream, std::vector<WatchedTensor>& watched) {
  const Producer producer = producer_of(object.ptr());
  if (producer.is_immutable && is_written) {
    fail(ErrorKind::kValue, name,
         " is left out while recording, and a replay could not write an immutable result, "
         "expected a tensor that may be written");
  }
  const bool is_fixed =
      producer.route == Route::kOwn || producer.route == Route::kPacked || producer.is_immutable;
  WatchedTensor tensor{nb::borrow(object),
                       operator_name,
                       name,
                       is_fixed ? Check::kNothing : Check::kLayout,
                       is_written,
                       {},
                       {},
                       {}};
  tensor.data = read_now(object.ptr(), name, stream, tensor.layout, tensor.exports).data;
  const Layout& layout = tensor.layout;
  const bool is_empty = std::count(layout.shape, layout.shape + layout.rank(), 0) != 0;
  if (tensor.data != data && !is_empty) {
    fail(ErrorKind::kValue, name,
         " does not keep its address, expected a tensor that a replay can find again");
  }
  watched.push_back(std::move(tensor));
  watch_owners(watched);
}

void Watchlist::add(const WatchedTensor& tensor) {
  for (auto [found, end] = by_object_.equal_range(tensor.object.ptr()); found != end; ++found) {
    WatchedTensor& known = tensors_[found->second];
    if (known.data != tensor.data || !is_same(known.layout, tensor.layout)) continue;
    if (tensor.is_written && !std::exchange(known.is_written, true) && tensor.exports.from_torch) {
      written_of_torch_.push_back(tensor.object.ptr());
    }
    if (known.check == Check::kMemory) known.check = tensor.check;
    return;
  }
  const size_t index = tensors_.size();
  tensors_.push_back(tensor);
  if (tensor.check != Check::kNothing) checked_.push_back(index);
  if (tensor.check != Check::kNothing && tensor.layout.device() == kHost) {
    checked_on_host_.emplace_back(index, tensor.region());
  }
  if (tensor.exports.from_torch) {
    of_torch_.push_back(tensor.object.ptr());
    if (tensor.is_written) written_of_torch_.push_back(tensor.object.ptr());
  }
  by_object_.emplace(tensor.object.ptr(), index);
}

void Watchlist::expect_unmoved(void* stream) const {
  Borrowed exports;
  for (const size_t index : checked_) expect_as_recorded(tensors_[index], stream, exports);
}

void Watchlist::expect_unmoved(const Region& region) const {
  Borrowed exports;
  // By index, since an export may make a call, which is recorded.
  for (size_t place = 0; place < checked_on_host_.size(); ++place) {
    const auto& [index, was] = checked_on_host_[place];
    if (was.may_meet(region)) expect_as_recorded(WatchedTensor(tensors_[index]), nullptr, exports);
  }
}

StreamSource Watchlist::stream_source(Device device) const {
  for (const WatchedTensor& tensor : tensors_) {
    if (tensor.layout.device() != device) continue;
    if (const StreamSource source = stream_source_of(tensor.object.ptr(), device)) return source;
  }
  return {};
}

int Watchlist::traverse(visitproc visit, void* arg) const {
  for (const WatchedTensor& tensor : tensors_) {
    Py_VISIT(tensor.object.ptr());
    for (const nb::object& held : tensor.exports) Py_VISIT(held.ptr());
  }
  return 0;
}

}  // namespace hotops::python
