#include "bindings/values.h"

#include <charconv>

#include "bindings/numpy_array.h"
#include "bindings/producer.h"
#include "core/dlpack_view.h"
#include "core/plugins.h"

namespace hotops::python {

std::string_view utf8_of(PyObject* text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text, &size);
  if (bytes == nullptr) throw nb::python_error();
  return {bytes, static_cast<size_t>(size)};
}

DType read_dtype(PyObject* object, ArgumentName name) {
  if (is_numpy_dtype(object)) return read_numpy_dtype(object, name);
  const nb::object text = checked(PyType_Check(object) ? PyObject_GetAttrString(object, "__name__")
                                                       : in_python(PyObject_Str, object));
  const std::string_view spelt = utf8_of(text.ptr());
  const std::string_view bare = spelt.substr(spelt.rfind('.') + 1);
  for (int index = 1; index < kDTypeCount; ++index) {
    if (bare == name_of(static_cast<DType>(index))) return static_cast<DType>(index);
  }
  if (bare == "bool_") return DType::kBool;  // NumPy 1
  fail(ErrorKind::kType, name, " has the dtype '", std::string(spelt), "', expected ", kKnownDTypes,
       ", spelt like 'float32'");
}

Device read_device(PyObject* object, ArgumentName name) {
  const nb::object text = checked(in_python(PyObject_Str, object));
  const std::string_view spelt = utf8_of(text.ptr());
  const std::string_view kind = spelt.substr(0, spelt.find(':'));
  int32_t id = 0;
  bool well_formed = true;
  if (kind.size() != spelt.size()) {
    const char* end = spelt.data() + spelt.size();
    const auto parsed = std::from_chars(spelt.data() + kind.size() + 1, end, id);
    well_formed = parsed.ec == std::errc() && parsed.ptr == end && id >= 0;
  }
  for (uint8_t type = kDLCPU; well_formed && type <= kDLOneAPI; ++type) {
    const char* known = device_type_name(type);
    if (known != nullptr && kind == known) return type == kDLCPU ? kHost : Device{type, id};
  }
  if (const Backend* backend = well_formed ? find_backend(kind) : nullptr;
      backend != nullptr && kind == backend->device_name()) {
    return {static_cast<uint8_t>(backend->device_type()), id};
  }
  // The forks of torch share one DLPack code, so it would name whichever back end holds that.
  if (well_formed &&
      ask_producers("is_plugin_device", nb::str(kind.data(), kind.size())).ptr() == Py_True) {
    refuse_device_without_backend(name, join({kind, ":", id}));
  }
  fail(ErrorKind::kValue, name, " has the device '", std::string(spelt),
       "', expected one spelt like 'cpu' or 'cuda:1'");
}

int64_t read_integer(PyObject* object, ArgumentName name) {
  if (!PyIndex_Check(object)) refuse_type(name, object, "an integer");
  int overflow = 0;
  const int64_t value = in_python(PyLong_AsLongLongAndOverflow, object, &overflow);
  if (value == -1 && PyErr_Occurred()) {
    if (!PyErr_ExceptionMatches(PyExc_TypeError)) throw nb::python_error();
    PyErr_Clear();
    refuse_type(name, object, "an integer");
  }
  if (overflow != 0)
    fail(ErrorKind::kValue, name, " has a huge integer, expected one within 64 bits");
  return value;
}

Shape read_integers(PyObject* object, ArgumentName name) {
  const auto read = [&](PyObject* item) {
    if (PyBool_Check(item)) refuse_type(name, item, "an integer");
    return read_integer(item, name);
  };
  if (!PyTuple_Check(object) && !PyList_Check(object)) {
    if (!PyIndex_Check(object)) refuse_type(name, object, "an integer or a tuple of integers");
    return {read(object)};
  }
  // A list could change under an item's `__index__`.
  const nb::object items =
      PyTuple_Check(object) ? nb::borrow(object) : checked(PyList_AsTuple(object));
  const Py_ssize_t count = PyTuple_GET_SIZE(items.ptr());
  if (count > kMaxRank) refuse_rank(name, count);
  Shape integers;
  for (Py_ssize_t i = 0; i < count; ++i) {
    integers.push_back(read(PyTuple_GET_ITEM(items.ptr(), i)));
  }
  return integers;
}

nb::tuple to_tuple(const Shape& shape) {
  nb::list items;
  for (int64_t size : shape) items.append(size);
  return nb::tuple(items);
}

}  // namespace hotops::python
