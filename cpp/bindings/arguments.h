#pragma once

#include <climits>
#include <optional>

#include "bindings/intake.h"
#include "core/attributes.h"

namespace hotops::python {

// An operator's arguments are its schema's parameters, then these.
constexpr const char* kCallKeywords[] = {"stream", "implementation_index"};

// A vectorcall's arguments.
struct Given {
  PyObject* const* values;
  Py_ssize_t positional;
  PyObject* keywords;  // a tuple of the names of the values after the positional ones, or null
};

[[noreturn]] void refuse_positional_count(const Schema& schema, Py_ssize_t count);
[[noreturn]] void refuse_repeat(const Parameter& parameter);
[[noreturn]] void refuse_missing(const Parameter& parameter);
[[noreturn]] void refuse_short_form(const Schema& schema, const Parameter& parameter);
void expect_not_meant_as_short_form(const Schema& schema, Given given);
// `last` is the optional input that the last positional argument went to, in a call with no output.
void expect_not_meant_as_output(const Schema& schema, const Parameter& last,
                                std::span<const Operand> operands);
size_t find_keyword_by_text(const Schema& schema, PyObject* keyword);

// The short form applies when the positional arguments fit it in count and kind, and no keyword
// names one of them again.
[[gnu::always_inline]] inline bool fits_short_form(const Schema& schema, const Given& given,
                                                   PyObject* const* bound) {
  const auto count = static_cast<size_t>(given.positional);
  if (schema.short_form.empty() || count < schema.short_form_least ||
      count > schema.short_form.size()) {
    return false;
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < schema.short_form.size(); ++i) {
    const size_t index = schema.short_form[i];
    if (i >= count || index == i) continue;
    const bool wants_tensor = !schema.parameters[index].is_attribute();
    PyObject* value = given.values[i];
    if (bound[index] != nullptr || value == Py_None || is_tensor(value) != wants_tensor)
      return false;
  }
  return true;
}

constexpr bool has_number_for_tensor(const Schema& schema, size_t place) {
  return schema.parameters[schema.short_form[place]].is_attribute() &&
         !schema.parameters[place].is_attribute();
}

[[gnu::always_inline]] constexpr bool short_form_has_number_for_tensor(const Schema& schema) {
#pragma GCC unroll 8
  for (size_t place = 0; place < schema.short_form.size(); ++place) {
    if (has_number_for_tensor(schema, place)) return true;
  }
  return false;
}

// Sorts the arguments into `bound`, which starts as null. `names` are the interned keywords. Gives
// whether they are in the short form.
[[gnu::always_inline]] inline bool bind_arguments(const Schema& schema, PyObject* const* names,
                                                  const Given& given, PyObject** bound) {
  const size_t parameters = schema.parameters.size();
  const auto positional = static_cast<size_t>(given.positional);
  if (positional > schema.positional) refuse_positional_count(schema, given.positional);
  const Py_ssize_t keywords = given.keywords != nullptr ? PyTuple_GET_SIZE(given.keywords) : 0;
  for (Py_ssize_t i = 0; i < keywords; ++i) {
    PyObject* keyword = PyTuple_GET_ITEM(given.keywords, i);
    // From the end, where the usual keywords are.
    size_t index = parameters + std::size(kCallKeywords) - 1;
    while (index != 0 && names[index] != keyword) --index;
    if (names[index] != keyword) index = find_keyword_by_text(schema, keyword);
    bound[index] = given.values[positional + i];
  }
  const bool is_short = fits_short_form(schema, given, bound);
  if (!is_short && short_form_has_number_for_tensor(schema)) {
    expect_not_meant_as_short_form(schema, given);
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < parameters; ++i) {
    if (i >= positional) break;
    const size_t index = is_short && i < schema.short_form.size() ? schema.short_form[i] : i;
    if (bound[index] != nullptr) refuse_repeat(schema.parameters[index]);
    bound[index] = given.values[i];
  }
  if (!is_short || keywords == 0) return is_short;
#pragma GCC unroll 32
  for (size_t index = 0; index < parameters; ++index) {
    const Parameter& parameter = schema.parameters[index];
    if (parameter.needs >= 0 && bound[index] != nullptr && bound[index] != Py_None &&
        bound[parameter.needs] == nullptr) {
      refuse_short_form(schema, parameter);
    }
  }
  return true;
}

// `value` is not a tensor.
void read_attribute(const Schema& schema, const Parameter& parameter, PyObject* value,
                    Attributes attributes);

void* read_stream(PyObject* value);
int read_any_implementation(PyObject* value);

[[gnu::always_inline]] inline int read_implementation(PyObject* value) {
  if (PyLong_CheckExact(value)) [[likely]] {
    int overflow = 0;
    const long index = PyLong_AsLongAndOverflow(value, &overflow);
    if (index >= 0 && index <= INT_MAX) return static_cast<int>(index);
  }
  return read_any_implementation(value);
}

// A tuple of the items, which no other code can change during the call.
nb::object read_list(const Parameter& parameter, PyObject* value);

[[noreturn]] void refuse_output(ArgumentName name, const char* why_read_only);

// Reads those of a call's tensors that await a stream, and chooses it if the caller did not.
void read_awaiting_stream(const Schema& schema, std::span<PyObject* const> objects, Layout* layouts,
                          void** data, std::optional<void*>& stream, Borrowed& borrowed);

}  // namespace hotops::python
