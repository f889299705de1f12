#pragma once

#include <memory>
#include <vector>

#include "bindings/call.h"
#include "bindings/fallback.h"
#include "core/fixed_plan.h"

namespace hotops::python {

struct HeldPlan {
  HeldPlan(const Schema& schema, const Signature& signature, std::span<const Number> numbers)
      : plan(schema, signature), numbers(numbers.begin(), numbers.end()) {}

  FixedPlan plan;
  std::vector<Number> numbers;
};

// An instance of an operator's class.
struct PlanObject {
  PyObject ob_base;
  vectorcallfunc call;
  HeldPlan* held;      // null until its first call, which its constructor makes
  PyObject* delegate;  // instead, where PyTorch runs it
};

// Operators are called through CPython's own fast protocols: nanobind's dispatcher would cost a
// sixth of a small call. Neither entry catches the unwinding by which Python ends a thread.

template <class Op>
[[gnu::noinline]] PyObject* run_function(PyObject*, PyObject* const* values, size_t positional,
                                         PyObject* keywords) {
  const Given given{values, static_cast<Py_ssize_t>(positional), keywords};
  try {
    Call<Op> call(given);
    call.read(Op::kSettings.data(), Op::kNumbers.data(), false);
    const int implementation =
        call.implementation() ? *call.implementation() : call.default_implementation();
    return call.run(*find_or_prepare(Op::schema, call.signature(implementation)));
  } catch (const std::exception& error) {
    set_python_error(error, Op::schema.name);
  }
  return fall_back(Op::schema, given);
}

template <class Op>
[[gnu::noinline]] PyObject* run_plan(PyObject* self, PyObject* const* values, size_t positional,
                                     PyObject* keywords) try {
  HeldPlan*& held = reinterpret_cast<PlanObject*>(self)->held;
  Call<Op> call({values, PyVectorcall_NARGS(positional), keywords});
  call.read(held ? held->plan.settings() : Op::kSettings.data(),
            held ? held->numbers.data() : Op::kNumbers.data(), held != nullptr);
  const Signature signature = call.signature(call.implementation() ? *call.implementation()
                                             : held                ? held->plan.implementation()
                                                                   : call.default_implementation());
  if (held == nullptr) [[unlikely]] {
    auto made = std::make_unique<HeldPlan>(Op::schema, signature, call.numbers());
    call.check(made->plan.original().prepared);
    held = made.release();
    return Py_NewRef(self);
  }
  std::shared_ptr<const FixedPlan::Variant> variant;
  if (!held->plan.original().key.matches(signature)) [[unlikely]] {
    variant = held->plan.variant_for(signature);
  }
  return call.run((variant ? *variant : held->plan.original()).prepared);
} catch (const std::exception& error) {
  set_python_error(error, Op::schema.name);
  return nullptr;
}

template <class Op>
PyObject* call_function(PyObject* module, PyObject* const* values, Py_ssize_t positional,
                        PyObject* keywords) {
  if (is_observed()) [[unlikely]] {
    return observe_call(module, values, positional, keywords, Op::schema, run_function<Op>);
  }
  return run_function<Op>(module, values, positional, keywords);
}

template <class Op>
PyObject* call_plan(PyObject* self, PyObject* const* values, size_t positional,
                    PyObject* keywords) {
  if (is_observed() && reinterpret_cast<PlanObject*>(self)->held != nullptr) [[unlikely]] {
    return observe_call(self, values, positional, keywords, Op::schema, run_plan<Op>);
  }
  return run_plan<Op>(self, values, positional, keywords);
}

PyObject* construct_plan(PyTypeObject* type, vectorcallfunc call, PyObject* arguments,
                         PyObject* keywords);

struct OperatorBinding {
  const Schema& schema;
  PyObject** keywords;
  PyMethodDef* function;
  newfunc construct;
  const char* class_name;  // with its module
  const char* class_doc;
};
void add_operator(nb::module_& module, const OperatorBinding& binding);

template <class Op>
void bind_operator(nb::module_& module, const char* class_name, const char* function_doc,
                   const char* class_doc) {
  static PyMethodDef function{
      Op::schema.name,
      reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_function<Op>)),
      METH_FASTCALL | METH_KEYWORDS, function_doc};
  const newfunc construct = [](PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
    return construct_plan(type, call_plan<Op>, arguments, keywords);
  };
  add_operator(module, {Op::schema, keywords_of<Op>, &function, construct, class_name, class_doc});
}

// Generated.
void bind_operators(nb::module_& module);

const std::vector<const Schema*>& bound_operators();

struct BoundOperator {
  const Schema& schema;
  PyObject* const* keywords;
};
BoundOperator find_operator(std::string_view name);

}  // namespace hotops::python
