#include "bindings/numpy_array.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <array>
#include <string_view>

#include "core/dlpack_view.h"

namespace hotops::python {
namespace {

static_assert(sizeof(long) == sizeof(int64_t));

constexpr int kNoTypeNumber = -1;
constexpr int kTypeNumbers[] = {kNoTypeNumber, NPY_BOOL,   NPY_UBYTE,     NPY_USHORT,
                                NPY_UINT,      NPY_ULONG,  NPY_BYTE,      NPY_SHORT,
                                NPY_INT,       NPY_LONG,   NPY_HALF,      kNoTypeNumber,
                                NPY_FLOAT,     NPY_DOUBLE, kNoTypeNumber, kNoTypeNumber};
static_assert(std::size(kTypeNumbers) == kDTypeCount);

constexpr auto kByTypeNumber = [] {
  std::array<DType, NPY_HALF + 1> table{};
  for (int index = 0; index < kDTypeCount; ++index) {
    if (kTypeNumbers[index] >= 0) table[kTypeNumbers[index]] = static_cast<DType>(index);
  }
  table[NPY_LONGLONG] = DType::kInt64;
  table[NPY_ULONGLONG] = DType::kUInt64;
  return table;
}();

// The types that NumPy lacks are ml_dtypes', once they have been seen.
PyArray_Descr* extensions[kDTypeCount] = {};
PyArray_Descr*& extension(DType dtype) { return extensions[static_cast<int>(dtype)]; }

[[gnu::noinline]] DType read_unusual_dtype(PyArray_Descr* descriptor, ArgumentName name) {
  PyObject* object = reinterpret_cast<PyObject*>(descriptor);
  if (!PyArray_ISNBO(descriptor->byteorder)) {
    fail(ErrorKind::kType, name, " has dtype ", std::string(nb::str(nb::handle(object)).c_str()),
         ", which is big-endian, expected the machine's native byte order");
  }
  const std::string_view type_name = descriptor->typeobj->tp_name;
  for (const DType dtype : {DType::kBFloat16, DType::kFloat8E4M3, DType::kFloat8E5M2}) {
    if (type_name.substr(type_name.rfind('.') + 1) != name_of(dtype) ||
        PyDataType_ELSIZE(descriptor) != size_of(dtype)) {
      continue;
    }
    PyArray_Descr*& seen = extension(dtype);
    if (seen == nullptr) seen = reinterpret_cast<PyArray_Descr*>(Py_NewRef(object));
    return dtype;
  }
  fail(ErrorKind::kType, name, " has dtype ", std::string(nb::str(nb::handle(object)).c_str()),
       ", expected ", kKnownDTypes);
}

[[gnu::always_inline]] inline DType dtype_of(PyArray_Descr* descriptor, ArgumentName name) {
  const auto number = static_cast<size_t>(descriptor->type_num);
  if (number < kByTypeNumber.size() && kByTypeNumber[number] != DType::kNone &&
      PyArray_ISNBO(descriptor->byteorder)) [[likely]] {
    return kByTypeNumber[number];
  }
  return descriptor == extension(DType::kBFloat16) ? DType::kBFloat16
                                                   : read_unusual_dtype(descriptor, name);
}

// An empty array, or an axis of length 1, may have any stride.
[[gnu::noinline]] void expect_whole_strides(PyArrayObject* array, ArgumentName name) {
  const int64_t element = PyArray_ITEMSIZE(array);
  for (int axis = 0; axis < PyArray_NDIM(array) && PyArray_SIZE(array) != 0; ++axis) {
    if (PyArray_DIM(array, axis) == 1 || PyArray_STRIDE(array, axis) % element == 0) continue;
    fail(ErrorKind::kValue, name, " has a stride of ", PyArray_STRIDE(array, axis),
         " bytes, as a field of a packed record does, expected a multiple of its ", element,
         "-byte elements");
  }
}

PyArray_Descr* new_descriptor(const Operand& result) {
  const int number = kTypeNumbers[static_cast<int>(result.dtype)];
  if (number != kNoTypeNumber) return PyArray_DescrFromType(number);
  if (extension(result.dtype) == nullptr) {
    const nb::object module = nb::steal(in_python(PyImport_ImportModule, "ml_dtypes"));
    if (!module.is_valid()) {
      PyErr_Clear();
      fail(ErrorKind::kType, result.name, " would be a ", result.dtype,
           " NumPy array, which needs ml_dtypes");
    }
    const nb::object made =
        nb::module_::import_("numpy").attr("dtype")(module.attr(name_of(result.dtype)));
    read_numpy_dtype(made.ptr(), result.name);
  }
  Py_INCREF(extension(result.dtype));
  return extension(result.dtype);
}

}  // namespace

PyTypeObject* ndarray_type = nullptr;

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  ndarray_type = &PyArray_Type;
}

View read_numpy(PyObject* object, ArgumentName name, Layout& layout) {
  auto* array = reinterpret_cast<PyArrayObject*>(object);
  const DType dtype = dtype_of(PyArray_DESCR(array), name);
  const int rank = PyArray_NDIM(array), shift = size_log2(dtype);
  if (rank > kMaxRank) refuse_rank(name, rank);
  const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
  int64_t stride_bits = 0;
  for_each_axis(rank, [&](int axis) {
    stride_bits |= strides[axis];
    layout.set_axis(axis, shape[axis], strides[axis] >> shift);
  });
  if ((stride_bits & ((1 << shift) - 1)) != 0) [[unlikely]] {
    expect_whole_strides(array, name);
  }
  void* data = PyArray_DATA(array);
  layout.set_head(dtype, rank, alignment_class(data), kHost);
  return {data, PyArray_ISWRITEABLE(array) ? nullptr : kIsReadOnly};
}

nb::object new_numpy_array(const Operand& result, void*& data) {
  PyObject* made = PyArray_NewFromDescr(ndarray_type, new_descriptor(result), result.rank(),
                                        result.shape.begin(), nullptr, nullptr, 0, nullptr);
  if (made == nullptr && PyErr_ExceptionMatches(PyExc_MemoryError)) {
    PyErr_Clear();
    throw std::bad_alloc();  // which gets the operator's name
  }
  nb::object array = checked(made);
  data = PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr()));
  return array;
}

nb::object view_as_numpy(const Operand& tensor, void* data, bool read_only, nb::handle owner) {
  Shape strides = tensor.strides;
  for (int axis = 0; axis < tensor.rank(); ++axis) strides[axis] *= size_of(tensor.dtype);
  nb::object array = checked(PyArray_NewFromDescr(
      ndarray_type, new_descriptor(tensor), tensor.rank(), tensor.shape.begin(), strides.begin(),
      data, read_only ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                            Py_NewRef(owner.ptr())) != 0) {
    throw nb::python_error();
  }
  return array;
}

bool is_numpy_bool(PyObject* object) { return PyArray_IsScalar(object, Bool); }
bool is_numpy_complex(PyObject* object) { return PyArray_IsScalar(object, ComplexFloating); }
bool is_numpy_dtype(PyObject* object) { return PyArray_DescrCheck(object); }

DType read_numpy_dtype(PyObject* descriptor, ArgumentName name) {
  return dtype_of(reinterpret_cast<PyArray_Descr*>(descriptor), name);
}

}  // namespace hotops::python
