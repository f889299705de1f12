#include "bindings/arguments.h"

#include <algorithm>

#include "bindings/streams.h"
#include "bindings/values.h"

namespace hotops::python {
namespace {

const char* expected_of(Kind kind) {
  switch (kind) {
    case Kind::kTensorOrInt:
      return "an integer or a tensor";
    case Kind::kTensorOrFloat:
    case Kind::kTensorOrNumber:
      return "a number or a tensor";
    case Kind::kBool:
      return "True or False";
    case Kind::kInt:
      return "an integer";
    case Kind::kChoice:
      return "a string";
    case Kind::kInts:
      return "an integer or a tuple of integers";
    case Kind::kDType:
      return "a dtype";
    default:
      return "a number";
  }
}

[[noreturn]] void refuse(const Parameter& parameter, PyObject* value) {
  refuse_type({parameter.name}, value, expected_of(parameter.kind));
}

bool read_flag(const Parameter& parameter, PyObject* value) {
  if (PyBool_Check(value)) return value == Py_True;
  if (is_numpy_bool(value)) return PyObject_IsTrue(value) == 1;
  if (!PyIndex_Check(value)) refuse(parameter, value);
  const int64_t integer = read_integer(value, {parameter.name});
  if (integer != 0 && integer != 1) {
    fail(ErrorKind::kValue, ArgumentName{parameter.name}, " is ", integer,
         ", expected True or False");
  }
  return integer == 1;
}

double read_real(const Parameter& parameter, PyObject* value) {
  if (PyFloat_CheckExact(value)) return PyFloat_AS_DOUBLE(value);
  if (is_numpy_complex(value)) refuse(parameter, value);
  const double real = in_python(PyFloat_AsDouble, value);
  if (real != -1 || !PyErr_Occurred()) return real;
  const bool overflowed = PyErr_ExceptionMatches(PyExc_OverflowError);
  if (!overflowed && !PyErr_ExceptionMatches(PyExc_TypeError)) throw nb::python_error();
  PyErr_Clear();
  if (overflowed)
    fail(ErrorKind::kValue, ArgumentName{parameter.name},
         " is a huge number, expected one within the range of a float");
  refuse(parameter, value);
}

// Exact over the ranges of both int64 and uint64.
Number read_wide_integer(const Parameter& parameter, PyObject* value) {
  const nb::object integer = checked(in_python(PyNumber_Index, value));
  int overflow = 0;
  const int64_t small = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow == 0) return Number::of_integer(small);
  const uint64_t large = PyLong_AsUnsignedLongLong(integer.ptr());
  if (!PyErr_Occurred()) {
    return {Number::Kind::kInteger, static_cast<int64_t>(large), static_cast<double>(large)};
  }
  PyErr_Clear();
  fail(ErrorKind::kValue, ArgumentName{parameter.name},
       " is a huge integer, expected one within 64 bits");
}

Number read_number(const Parameter& parameter, PyObject* value) {
  // Where a number belongs, a flag is nearly always an argument that has slipped out of place.
  const bool is_flag = PyBool_Check(value) || is_numpy_bool(value);
  if (is_flag && parameter.kind != Kind::kBool && parameter.kind != Kind::kTensorOrNumber) {
    refuse(parameter, value);
  }
  switch (parameter.kind) {
    case Kind::kBool:
      return Number::of_integer(read_flag(parameter, value));
    case Kind::kInt:
      return Number::of_integer(read_integer(value, {parameter.name}));
    case Kind::kFloat:
    case Kind::kTensorOrFloat:
      return Number::of_real(read_real(parameter, value));
    default:
      if (is_flag) return Number::of_integer(read_flag(parameter, value));
      if (PyIndex_Check(value)) return read_wide_integer(parameter, value);
      if (parameter.kind == Kind::kTensorOrInt) refuse(parameter, value);
      return Number::of_real(read_real(parameter, value));
  }
}

}  // namespace

void refuse_positional_count(const Schema& schema, Py_ssize_t count) {
  fail(ErrorKind::kType, "got ", count, " positional arguments, expected at most ",
       schema.positional);
}

void refuse_repeat(const Parameter& parameter) {
  fail(ErrorKind::kType, ArgumentName{parameter.name}, " is given both by position and by name");
}

void refuse_missing(const Parameter& parameter) {
  fail(ErrorKind::kType, ArgumentName{parameter.name}, " is missing, and has no default");
}

void refuse_short_form(const Schema& schema, const Parameter& parameter) {
  const char* needed = schema.parameters[parameter.needs].name;
  fail(ErrorKind::kType, ArgumentName{parameter.name}, " is given without '", needed,
       "': the last positional argument is '", schema.parameters[schema.short_form.back()].name,
       "' here, and would be overwritten. Write ", needed, "= if that is what it is");
}

void expect_not_meant_as_short_form(const Schema& schema, Given given) {
  for (Py_ssize_t place = 0; place < lesser(given.positional, std::ssize(schema.short_form));
       ++place) {
    PyObject* value = given.values[place];
    if (!has_number_for_tensor(schema, place) || value == Py_None || is_tensor(value)) continue;
    std::string form;
    for (int index : schema.short_form) {
      form += join({form.empty() ? "" : ", ", schema.parameters[index].name});
    }
    fail(ErrorKind::kType, ArgumentName{schema.parameters[place].name}, " is ", describe(value),
         ", expected a tensor. The short form is (", form, "), with any other argument by name");
  }
}

void expect_not_meant_as_output(const Schema& schema, const Parameter& last,
                                std::span<const Operand> operands) {
  const auto first_output = std::ranges::find(schema.parameters, Role::kOutput, &Parameter::role);
  const Operand &given = operands[last.tensor], &output = operands[first_output->tensor];
  if (!given || given.rank() < 2 || given.shape != output.shape) return;
  // A product's addend, whose `out` may have either of these dtypes.
  const bool fits = (first_output->in_place >> last.tensor & 1) != 0 &&
                    (given.dtype == operands[0].dtype || given.dtype == DType::kFloat32);
  if (!fits && given.dtype != output.dtype) return;
  fail(ErrorKind::kType,
       "the last positional argument has the result's shape, and would be read as ",
       ArgumentName{last.name}, ". Write ", last.name, "= or ", first_output->name, "=");
}

size_t find_keyword_by_text(const Schema& schema, PyObject* keyword) {
  const std::string_view text = utf8_of(keyword);
  const size_t parameters = schema.parameters.size();
  for (size_t index = 0; index < parameters + std::size(kCallKeywords); ++index) {
    if (text ==
        (index < parameters ? schema.parameters[index].name : kCallKeywords[index - parameters])) {
      return index;
    }
  }
  fail(ErrorKind::kType, "got an unexpected keyword argument '", std::string(text), "'");
}

void read_attribute(const Schema& schema, const Parameter& parameter, PyObject* value,
                    Attributes attributes) {
  if (value == Py_None) {
    if (!parameter.takes_none) refuse(parameter, value);
    return attributes.reset(schema, parameter);
  }
  if (parameter.kind == Kind::kChoice || (!parameter.choices.empty() && PyUnicode_Check(value))) {
    if (!PyUnicode_Check(value)) refuse(parameter, value);
    return attributes.set_choice(parameter, utf8_of(value));
  }
  // A 0-d tensor converts to a number, but on a device only by waiting for it.
  if (!PyBool_Check(value) && is_tensor(value)) refuse(parameter, value);
  if (parameter.kind == Kind::kDType) {
    return attributes.set_dtype(parameter, read_dtype(value, {parameter.name}));
  }
  if (parameter.kind == Kind::kInts) {
    const Shape integers = read_integers(value, {parameter.name});
    return attributes.set_integers(parameter, {integers.begin(), integers.end()});
  }
  attributes.set_number(parameter, read_number(parameter, value));
}

void* read_stream(PyObject* value) {
  if (is_tensor(value)) refuse_type({"stream"}, value, "an integer");
  return reinterpret_cast<void*>(read_integer(value, {"stream"}));
}

int read_any_implementation(PyObject* value) {
  const ArgumentName name{"implementation_index"};
  if (is_tensor(value)) refuse_type(name, value, "an integer");
  const int64_t index = read_integer(value, name);
  if (index < INT_MIN || index > INT_MAX) {
    fail(ErrorKind::kValue, name, " is ", index, ", expected one of the active indices");
  }
  return static_cast<int>(index);
}

nb::object read_list(const Parameter& parameter, PyObject* value) {
  if (value == nullptr) refuse_missing(parameter);
  if (PyTuple_Check(value)) return nb::borrow(value);
  if (!PyList_Check(value)) refuse_type({parameter.name}, value, "a list or tuple of tensors");
  return checked(PyList_AsTuple(value));
}

void refuse_output(ArgumentName name, const char* why_read_only) {
  fail(ErrorKind::kValue, name, " ", why_read_only, ", expected a tensor that may be written");
}

void read_awaiting_stream(const Schema& schema, std::span<PyObject* const> objects, Layout* layouts,
                          void** data, std::optional<void*>& stream, Borrowed& borrowed) {
  for (int slot = 0; slot < std::ssize(objects); ++slot) {
    if (!awaits_stream(layouts[slot])) continue;
    if (!stream) stream = current_stream(layouts[slot].device(), objects, layouts);
    const ArgumentName name = schema.name_at(slot);
    const Access access = schema.writes(slot, layouts) ? Access::kWrite : Access::kRead;
    const View view =
        read_for_stream(objects[slot], name, access, *stream, layouts[slot], borrowed);
    if (view.why_read_only != nullptr && access == Access::kWrite) {
      refuse_output(name, view.why_read_only);
    }
    data[slot] = view.data;
  }
}

}  // namespace hotops::python
