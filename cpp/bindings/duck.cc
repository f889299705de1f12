#include "bindings/duck.h"

#include <string_view>
#include <vector>

#include "bindings/names.h"
#include "bindings/numpy_array.h"
#include "bindings/producer.h"
#include "bindings/values.h"
#include "core/dlpack_view.h"

namespace hotops::python {
namespace {

size_t cache_limit = 256;

struct Conversion {
  DType dtype;
  Device device;
};

// Only an object that cannot change may stand for what was once parsed from it.
bool is_immutable(PyObject* object) {
  const std::string_view type = Py_TYPE(object)->tp_name;
  return PyUnicode_CheckExact(object) || PyType_Check(object) || is_numpy_dtype(object) ||
         type == "torch.dtype" || type == "torch.device";
}

// Torch makes a new device object each time. Comparing two of these types runs no Python code.
bool is_same(nb::handle cached, nb::handle given) {
  if (cached.is(given)) return true;
  if (Py_TYPE(cached.ptr()) != Py_TYPE(given.ptr()) || PyType_Check(given.ptr())) return false;
  const int equal = PyObject_RichCompareBool(cached.ptr(), given.ptr(), Py_EQ);
  if (equal < 0) throw nb::python_error();
  return equal != 0;
}

// Remembers what dtype and device objects mean. The address, shape and strides must be read on
// every call anyway, so they are not in the key, and a new tensor hits too.
class ConversionCache {
 public:
  Conversion convert(const nb::object& dtype, const nb::object& device, ArgumentName name) {
    if (entries_.size() > cache_limit) entries_.clear();
    for (const Entry& entry : entries_) {
      if (is_same(entry.dtype, dtype) && is_same(entry.device, device)) {
        ++hits_;
        return entry.conversion;
      }
    }
    ++misses_;
    const Conversion conversion{read_dtype(dtype.ptr(), name), read_device(device.ptr(), name)};
    if (conversion.device.type == kDLExtDev) {
      exported(try_call(nb::getattr(ask_producers.get(), "expect_stored_whole"), device, dtype),
               name);
    }
    if (cache_limit != 0 && is_immutable(dtype.ptr()) && is_immutable(device.ptr())) {
      if (entries_.size() >= cache_limit) entries_.erase(entries_.begin());
      entries_.push_back({dtype, device, conversion});
    }
    return conversion;
  }

  DuckCacheInfo info() const { return {hits_, misses_, std::min(entries_.size(), cache_limit)}; }

 private:
  struct Entry {
    nb::object dtype, device;
    Conversion conversion;
  };
  std::vector<Entry> entries_;
  uint64_t hits_ = 0, misses_ = 0;
};

// It lives in Python's thread state, which, unlike a thread_local, dies while it holds the GIL.
ConversionCache& cache_of_thread() {
  static PyObject* const key = intern("hotops.duck_cache");
  PyObject* state = PyThreadState_GetDict();
  if (state == nullptr) throw std::bad_alloc();
  if (PyObject* capsule = PyDict_GetItem(state, key)) {
    return *static_cast<ConversionCache*>(PyCapsule_GetPointer(capsule, nullptr));
  }
  auto* cache = new ConversionCache;
  const nb::capsule owner(
      cache, [](void* dying) noexcept { delete static_cast<ConversionCache*>(dying); });
  if (PyDict_SetItem(state, key, owner.ptr()) != 0) throw nb::python_error();
  return *cache;
}

void* read_address(PyObject* object, ArgumentName name) {
  const nb::object address =
      exported(in_python(PyObject_CallMethodNoArgs, object, names().data_ptr), name);
  const int64_t value = read_integer(address.ptr(), name);
  if (value < 0) fail(ErrorKind::kValue, name, " has the address ", value, ", which is negative");
  return reinterpret_cast<void*>(value);
}

bool requires_grad(PyObject* object) {
  if (!in_python(PyObject_HasAttr, object, names().requires_grad)) return false;
  return checked(in_python(PyObject_GetAttr, object, names().requires_grad)).ptr() == Py_True;
}

}  // namespace

View read_duck(PyObject* object, ArgumentName name, Access access, Layout& layout) {
  const Names& attribute = names();
  const nb::object dtype = exported(in_python(PyObject_GetAttr, object, attribute.dtype), name);
  const nb::object device = exported(in_python(PyObject_GetAttr, object, attribute.device), name);
  const Conversion conversion = cache_of_thread().convert(dtype, device, name);
  const Shape shape = read_integers(
      exported(in_python(PyObject_GetAttr, object, attribute.shape), name).ptr(), name);
  const Shape strides = read_integers(
      exported(in_python(PyObject_CallMethodNoArgs, object, attribute.stride), name).ptr(), name);
  if (strides.rank() != shape.rank()) {
    fail(ErrorKind::kValue, name, " has shape ", shape, " and strides ", strides,
         ", expected one stride for each axis");
  }
  void* data = read_address(object, name);
  for (int axis = 0; axis < shape.rank(); ++axis) layout.set_axis(axis, shape[axis], strides[axis]);
  layout.set_head(conversion.dtype, shape.rank(), alignment_class(data), conversion.device);
  return {data, access == Access::kWrite && requires_grad(object) ? kRequiresGrad : nullptr};
}

DuckCacheInfo duck_cache_info() { return cache_of_thread().info(); }
void set_duck_cache_limit(size_t limit) { cache_limit = limit; }

}  // namespace hotops::python
