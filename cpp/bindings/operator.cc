#include "bindings/operator.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <structmember.h>

#include <cstddef>

#include "bindings/names.h"

namespace hotops::python {
namespace {

std::vector<const Schema*> schemas;
std::vector<PyObject* const*> keywords;  // by schema

void destroy_plan(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  delete reinterpret_cast<PlanObject*>(self)->held;
  Py_XDECREF(reinterpret_cast<PlanObject*>(self)->delegate);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* call_delegate(PyObject* self, PyObject* const* values, size_t positional,
                        PyObject* keywords) {
  return PyObject_Vectorcall(reinterpret_cast<PlanObject*>(self)->delegate, values, positional,
                             keywords);
}

PyObject* kernel_of_plan(PyObject* self, void*) {
  const HeldPlan* held = reinterpret_cast<PlanObject*>(self)->held;
  const std::string_view name = held ? held->plan.original().prepared.kernel_name() : "pytorch";
  return name.empty() ? Py_NewRef(Py_None) : PyUnicode_FromStringAndSize(name.data(), name.size());
}

nb::object make_class(const OperatorBinding& binding) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(PlanObject, call), READONLY, nullptr}, {}};
  static PyGetSetDef properties[] = {
      {"kernel", kernel_of_plan, nullptr, "The kernel that it chose, or None if there is only one.",
       nullptr},
      {}};
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(binding.construct)},
                         {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(destroy_plan)},
                         {Py_tp_members, members},
                         {Py_tp_getset, properties},
                         {Py_tp_doc, const_cast<char*>(binding.class_doc)},
                         {}};
  PyType_Spec spec{binding.class_name, sizeof(PlanObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL, slots};
  nb::object type = checked(PyType_FromSpec(&spec));

  const Schema* schema = &binding.schema;
  nb::cpp_function_def([schema] { clear_plans(*schema); }, nb::scope(type), nb::name("clear_cache"),
                       "Drops this operator's cached plans, on all threads.");
  nb::cpp_function_def(
      [schema](std::string_view name) {
        const Backend* backend = find_backend(name);
        std::vector<int> indices;
        if (backend != nullptr) indices = backend->implementations(schema->id);
        if (has_torch_implementation(*schema, name)) indices.push_back(kTorchImplementation);
        return indices;
      },
      nb::scope(type), nb::name("active_implementation_indices"), nb::arg("name"),
      "The implementations on a back end or device type, or [] if that is not there.");
  return type;
}

}  // namespace

PyObject* construct_plan(PyTypeObject* type, vectorcallfunc call, PyObject* arguments,
                         PyObject* keywords) {
  const nb::object self = nb::steal(type->tp_alloc(type, 0));
  if (!self.is_valid()) return nullptr;
  auto* plan = reinterpret_cast<PlanObject*>(self.ptr());
  plan->call = call;
  if (PyObject* built = PyVectorcall_Call(self.ptr(), arguments, keywords)) return built;
  plan->call = call_delegate;
  plan->delegate = fall_back_from_class(type, arguments, keywords);
  return plan->delegate != nullptr ? Py_NewRef(self.ptr()) : nullptr;
}

void add_operator(nb::module_& module, const OperatorBinding& binding) {
  PyObject** keyword = binding.keywords;
  for (const Parameter& parameter : binding.schema.parameters) *keyword++ = intern(parameter.name);
  for (const char* name : kCallKeywords) *keyword++ = intern(name);
  module.attr(binding.schema.name) =
      checked(PyCFunction_NewEx(binding.function, module.ptr(), nb::str("hotops").ptr()));
  const nb::object type = make_class(binding);
  nb::setattr(module, nb::getattr(type, "__name__"), type);
  schemas.push_back(&binding.schema);
  keywords.push_back(binding.keywords);
}

const std::vector<const Schema*>& bound_operators() { return schemas; }

BoundOperator find_operator(std::string_view name) {
  for (size_t index = 0; index < schemas.size(); ++index) {
    if (name == schemas[index]->name) return {*schemas[index], keywords[index]};
  }
  fail(ErrorKind::kValue, "no operator is named ", name);
}

}  // namespace hotops::python
