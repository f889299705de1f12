#include "bindings/torch_call.h"

#include "bindings/names.h"
#include "bindings/producer.h"
#include "bindings/tensor.h"
#include "bindings/torch_library.h"

namespace hotops::python {
namespace {

nb::list present(std::span<PyObject* const> tensors) {
  nb::list list;
  for (PyObject* tensor : tensors) {
    if (tensor != nullptr) list.append(nb::handle(tensor));
  }
  return list;
}

bool may_have_tangents(const TorchLibrary& torch) {
  static PyObject* const no_level = PyLong_FromLong(-1);  // Python has one of each small integer
  return PyDict_GetItemWithError(torch.forward_ad, names().current_level) != no_level;
}

}  // namespace

bool begin_torch_call(std::span<PyObject* const> tensors) {
  const TorchLibrary* torch = torch_library;
  if (torch != nullptr && !torch->function_mode_is_enabled()) [[likely]] {
    const uint64_t keys = torch->changed_keys();
    const bool is_inferring = keys == torch->inference_keys;
    if (is_inferring || (keys == 0 && !may_have_tangents(*torch))) [[likely]] {
      if (!torch->grad_mode_is_enabled()) return false;
      for (PyObject* tensor : tensors) {
        if (tensor != nullptr && producer_of(tensor).is_torch &&
            torch->requires_grad(torch->handle_of(tensor))) {
          return true;
        }
      }
      return false;
    }
  }
  const nb::object answer = ask_torch_rules("begin_call", present(tensors));
  if (PyBool_Check(answer.ptr())) return answer.ptr() == Py_True;
  fail(ErrorKind::kRuntime, nb::str(answer).c_str());
}

void note_write(PyObject* tensor) {
  if (tensor == nullptr) return;
  const Producer& producer = producer_of(tensor);
  if (!producer.is_torch) {
    if (producer.route != Route::kOwn) return;
    tensor = tensor_of(tensor).torch_alias;
    if (tensor == nullptr) return;
  }
  if (const TorchLibrary* torch = torch_library) [[likely]] {
    const TorchHandle handle = torch->handle_of(tensor);
    if (!torch->is_inference(handle)) torch->bump_version(handle);
  } else {
    ask_torch_rules("note_write", nb::handle(tensor));
  }
}

void refuse_gradients(nb::object& history, std::span<PyObject* const> tensors,
                      std::span<PyObject* const> written) {
  if (!history) history = ask_torch_rules("ReplayHistory");
  checked(try_call(history, present(tensors), present(written)));
}

void refuse_gradients(const Schema& schema, const PreparedCall& prepared,
                      std::span<PyObject* const> tensors, nb::handle result) {
  nb::list read, updated;
  for (int slot = 0; slot < std::ssize(tensors); ++slot) {
    if (tensors[slot] == nullptr || schema.parameter_at(slot).role == Role::kOutput) continue;
    read.append(nb::handle(tensors[slot]));
    if (prepared.writes(slot)) updated.append(nb::handle(tensors[slot]));
  }
  ask_torch_rules("refuse_gradients", nb::str(schema.name), read, updated,
                  PyTuple_CheckExact(result.ptr()) ? nb::borrow(result) : nb::make_tuple(result));
}

}  // namespace hotops::python
