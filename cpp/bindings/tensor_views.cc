#include "bindings/intake.h"
#include "bindings/tensor.h"
#include "bindings/values.h"

namespace hotops::python {
namespace {

// Builds a view from basic indices, left to right.
class Indexer {
 public:
  Indexer(const Tensor& source, int spare_axes) : source_(source), spare_axes_(spare_axes) {}

  void apply(PyObject* index) {
    if (index == Py_None) {
      add_axis(1, 0);
    } else if (index == Py_Ellipsis) {
      keep_spare_axes();
    } else if (PySlice_Check(index)) {
      apply_slice(index);
    } else if (PyIndex_Check(index) && !PyBool_Check(index) && !is_tensor(index)) {
      apply_integer(PyNumber_AsSsize_t(index, PyExc_IndexError));
    } else {
      refuse_type({"index"}, index, "an integer, a slice, None or an ellipsis");
    }
  }

  Tensor finish() {
    keep_spare_axes();
    return source_.view(offset_, shape_, strides_);
  }

 private:
  void add_axis(int64_t size, int64_t stride) {
    if (shape_.rank() == kMaxRank)
      fail(ErrorKind::kValue, "a view has at most ", kMaxRank, " axes");
    shape_.push_back(size);
    strides_.push_back(stride);
  }

  void keep_spare_axes() {
    for (; spare_axes_ > 0; --spare_axes_, ++axis_) {
      add_axis(source_.shape[axis_], source_.strides[axis_]);
    }
  }

  void apply_slice(PyObject* slice) {
    Py_ssize_t start = 0, stop = 0, step = 0;
    if (PySlice_Unpack(slice, &start, &stop, &step) != 0) throw nb::python_error();
    const int64_t size = PySlice_AdjustIndices(source_.shape[axis_], &start, &stop, step);
    const int64_t stride = source_.strides[axis_++];
    offset_ += start * stride;
    add_axis(size, size > 1 ? stride * step : 0);
  }

  void apply_integer(int64_t position) {
    if (position == -1 && PyErr_Occurred()) throw nb::python_error();
    const int64_t size = source_.shape[axis_];
    if (position < -size || position >= size) {
      fail(ErrorKind::kIndex, "index ", position, " is outside axis ", axis_, " of length ", size);
    }
    offset_ += (position < 0 ? position + size : position) * source_.strides[axis_++];
  }

  const Tensor& source_;
  int spare_axes_;
  int axis_ = 0;
  int64_t offset_ = 0;
  Shape shape_, strides_;
};

Tensor index(const Tensor& source, nb::handle key) {
  const nb::tuple indices =
      PyTuple_Check(key.ptr()) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  int ellipses = 0, used = 0;
  for (nb::handle item : indices) {
    ellipses += item.ptr() == Py_Ellipsis;
    used += item.ptr() != Py_Ellipsis && !item.is_none();
  }
  if (ellipses > 1) fail(ErrorKind::kIndex, "an index may hold only one ellipsis");
  if (used > source.shape.rank()) {
    fail(ErrorKind::kIndex, used, " indices are too many for shape ", source.shape);
  }
  Indexer indexer(source, source.shape.rank() - used);
  for (nb::handle item : indices) indexer.apply(item.ptr());
  return indexer.finish();
}

// `f(2, 3)` and `f((2, 3))` mean the same.
Shape read_spread(const nb::args& arguments, ArgumentName name) {
  return read_integers(arguments.size() == 1 ? arguments[0].ptr() : arguments.ptr(), name);
}

Shape infer_shape(const Shape& old_shape, const Shape& asked) {
  Shape shape = asked;
  int unknown = -1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != -1) continue;
    if (unknown >= 0) fail(ErrorKind::kValue, "'shape' is ", asked, ", expected at most one -1");
    shape[unknown = axis] = 1;
  }
  Operand({"shape"}, Layout{}).describe_new(DType::kUInt8, shape);  // refuses impossible sizes
  const int64_t known = shape.count();
  if (unknown >= 0 && known != 0) shape[unknown] = old_shape.count() / known;
  if (shape.count() != old_shape.count() || (unknown >= 0 && known == 0)) {
    fail(ErrorKind::kValue, "shape ", old_shape, " cannot be reshaped to ", asked);
  }
  return shape;
}

Tensor reshape(const Tensor& source, const nb::args& arguments) {
  const Shape shape = infer_shape(source.shape, read_spread(arguments, {"shape"}));
  Shape strides = shape;
  // From the innermost, each new axis is cut from a run of evenly spaced elements.
  int64_t run = 1, stride = 1;
  int old_axis = source.shape.rank() - 1;
  for (int axis = shape.rank() - 1; axis >= 0 && shape.count() != 0; --axis) {
    for (; run % shape[axis] != 0; run *= source.shape[old_axis--]) {
      if (run == 1) stride = source.strides[old_axis];
      if (source.shape[old_axis] == 1 || source.strides[old_axis] == stride * run) continue;
      fail(ErrorKind::kValue, "shape ", source.shape, " with strides ", source.strides,
           " cannot be viewed as ", shape, " without a copy");
    }
    strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return source.view(0, shape, strides);
}

Tensor transpose(const Tensor& source, const nb::args& arguments) {
  const int rank = source.shape.rank();
  const Shape given = read_spread(arguments, {"axes"});
  Shape order = given;
  unsigned seen = 0;
  for (int i = 0; i < order.rank(); ++i) {
    if (order[i] < -rank || order[i] >= rank) {
      fail(ErrorKind::kValue, "'axes' is ", given, ", expected axes of shape ", source.shape);
    }
    order[i] += order[i] < 0 ? rank : 0;
    seen |= 1u << order[i];
  }
  Shape shape = source.shape, strides = source.strides;
  if (arguments.size() == 2) {
    std::swap(shape[order[0]], shape[order[1]]);
    std::swap(strides[order[0]], strides[order[1]]);
    return source.view(0, shape, strides);
  }
  const bool reversed = arguments.size() == 0;
  if (!reversed && (order.rank() != rank || seen != (1u << rank) - 1)) {
    fail(ErrorKind::kValue, "'axes' is ", given, ", expected two axes to swap, or an order of all ",
         rank);
  }
  for (int axis = 0; axis < rank; ++axis) {
    const int from = reversed ? rank - 1 - axis : static_cast<int>(order[axis]);
    shape[axis] = source.shape[from];
    strides[axis] = source.strides[from];
  }
  return source.view(0, shape, strides);
}

}  // namespace

void bind_tensor_views(nb::class_<Tensor>& type) {
  type.def("__getitem__", index, nb::arg("key").none())
      .def("reshape", reshape,
           "A view with another shape, of which one size may be -1. It never copies.")
      .def("transpose", transpose,
           "A view with two given axes swapped, with all axes in a given order, or with no "
           "arguments reversed.");
}

}  // namespace hotops::python
