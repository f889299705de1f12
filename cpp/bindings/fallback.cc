#include "bindings/fallback.h"

#include <nanobind/stl/string_view.h>

#include "bindings/capsule.h"
#include "bindings/tensor.h"
#include "bindings/torch_call.h"

namespace hotops::python {
namespace {

using namespace nb::literals;

// The module hotops.torch._fallback, or null. Calls may come until the interpreter is gone.
PyObject* handler = nullptr;

// `ask` takes the pending error, and gives NotImplemented to let it stand.
template <class Ask>
PyObject* offer(Ask ask) try {
  if (handler == nullptr || !PyErr_ExceptionMatches(PyExc_Exception)) return nullptr;
  nb::python_error error;
  nb::object result = ask(error.value());
  if (result.ptr() != Py_NotImplemented) return result.release().ptr();
  error.restore();
  return nullptr;
} catch (const std::exception& error) {
  set_python_error(error, nullptr);
  return nullptr;
}

// Unlike `from_dlpack`, it leaves a capsule to its caller, who must outlive the view.
Tensor view_for_call(nb::handle source, const char* name, bool is_written) {
  Tensor view;
  if (PyCapsule_CheckExact(source.ptr())) {
    Layout layout;
    const View found = read_capsule(source.ptr(), {name}, layout);
    const Operand operand({name}, layout);
    view =
        Tensor{{}, found.data, operand.dtype, operand.device, {}, {}, !!found.why_read_only}.view(
            0, operand.shape, operand.strides);
  } else {
    view = wrap_tensor(source);
  }
  if (is_written && view.read_only) refuse_output({name}, kIsReadOnly);
  return view;
}

}  // namespace

PyObject* fall_back(const Schema& schema, const Given& given) {
  return offer([&](nb::handle error) {
    const auto [values, positional, keywords] = given;
    nb::list arguments;
    nb::dict by_name;
    for (Py_ssize_t i = 0; i < positional; ++i) arguments.append(nb::handle(values[i]));
    for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
      by_name[nb::handle(PyTuple_GET_ITEM(keywords, i))] = nb::handle(values[positional + i]);
    }
    return call_member(handler, "retry_call", nb::str(schema.name), error, arguments, by_name);
  });
}

PyObject* fall_back_from_class(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  return offer([&](nb::handle error) {
    return call_member(handler, "retry_class", nb::handle(reinterpret_cast<PyObject*>(type)), error,
                       nb::handle(arguments),
                       keywords ? nb::borrow<nb::dict>(keywords) : nb::dict());
  });
}

bool has_torch_implementation(const Schema& schema, std::string_view backend_or_device) {
  return handler != nullptr &&
         call_member(handler, "serves", nb::str(schema.name), nb::cast(backend_or_device)).ptr() ==
             Py_True;
}

void bind_fallback(nb::module_& module) {
  module.def(
      "set_fallback",
      [](nb::handle given) { handler = given.is_none() ? nullptr : given.inc_ref().ptr(); },
      "handler"_a.none());
  module.def("is_tensor", [](nb::handle x) { return is_tensor(x.ptr()); }, "x"_a.none());
  module.def("note_write", [](nb::handle tensor) { note_write(tensor.ptr()); });
  module.def("view_for_call", view_for_call);
  module.def("current_stream_of", [](const Tensor& tensor) -> nb::object {
    if (!tensor.streams) return nb::none();
    return nb::int_(reinterpret_cast<intptr_t>(tensor.streams.current(tensor.device)));
  });
  module.attr("UnknownImplementationError") = nb::handle(unknown_implementation_error());
  bind_dry_run(module);
}

}  // namespace hotops::python
