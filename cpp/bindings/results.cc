#include "bindings/results.h"

#include <optional>

#include "bindings/numpy_array.h"
#include "bindings/producer.h"
#include "bindings/tensor.h"
#include "bindings/torch_tensor.h"
#include "bindings/values.h"

namespace hotops::python {
namespace {

// The first floating-point input on the call's device, else the first tensor. A packed weight has
// no framework.
PyObject* framework_model(const Schema& schema, const PreparedCall& prepared,
                          PyObject* const* objects) {
  const std::span<const Operand> operands = prepared.operands();
  for (const Parameter& parameter : schema.parameters) {
    const bool is_list = parameter.kind == Kind::kTensorList;
    if (parameter.role == Role::kOutput || (parameter.tensor < 0 && !is_list)) continue;
    const int first = is_list ? schema.tensor_slots() : parameter.tensor;
    const int end = is_list ? static_cast<int>(operands.size()) : first + 1;
    for (int slot = first; slot < end; ++slot) {
      const DType dtype = operands[slot].dtype;
      if ((is_float(dtype) || is_float8(dtype)) && operands[slot].device == prepared.device() &&
          !operands[slot].is_packed()) {
        return objects[slot];
      }
    }
  }
  return objects[schema.leading_slot];
}

// A framework's own device allocator neither waits nor breaks a capture, unlike the vendor's. Its
// memory is only safe on its current stream, though. Empty if it cannot serve.
nb::object allocate_in_framework(const Backend& backend, const Operand& result, PyObject* model,
                                 void* stream, void*& data) {
  const Producer producer = producer_of(model);
  if (producer.route == Route::kOwn) return {};
  void* current = stream_source_of(model, result.device).current(result.device);
  if (current != stream) {
    // A fork of torch may be unable to import our memory, so the stream waits for the fork's.
    const bool is_fork = producer.is_torch && result.device.type == kDLExtDev;
    if (!is_fork || backend.is_capturing(result.device, stream)) return {};
    backend.order_after(result.device, stream, current);
  }
  const nb::object made = ask_producers("allocate_beside", nb::handle(model),
                                        to_tuple(result.shape), nb::str(name_of(result.dtype)));
  if (made.is_none()) return {};
  data = reinterpret_cast<void*>(nb::cast<uintptr_t>(made[1]));
  return made[0];
}

// The graph would go on writing to memory that is freed with the result.
void expect_no_capture(const PreparedCall& prepared, const Operand& result, void* stream) {
  if (!prepared.backend().is_capturing(prepared.device(), stream)) return;
  fail(ErrorKind::kValue, result.name,
       " is left out while the stream is capturing, expected a tensor that outlives the graph");
}

nb::object hand_to_framework(Tensor tensor, PyObject* model) {
  const Producer producer = producer_of(model);
  if (producer.route != Route::kOwn && producer.exchange != nullptr) {
    void* made = nullptr;
    if (producer.exchange->managed_tensor_to_py_object_no_sync(export_versioned(std::move(tensor)),
                                                               &made) != 0) {
      throw nb::python_error();
    }
    return nb::steal(static_cast<PyObject*>(made));
  }
  tensor.streams = stream_source_of(model, tensor.device);
  nb::object own = nb::cast(std::move(tensor));
  return producer.route == Route::kProtocol ? ask_producers("adopt", own, nb::handle(model)) : own;
}

}  // namespace

void run_without_gil(const Schema& schema, const PreparedCall& prepared, const Frame& frame) {
  without_gil([&] { prepared.run(schema, frame); });
}

nb::object run_with_new_outputs(const Schema& schema, const PreparedCall& prepared,
                                PyObject* const* objects, void** data, const Frame& frame) {
  const std::span<const Operand> operands = prepared.operands();
  PyObject* model = framework_model(schema, prepared, objects);
  const bool wants_numpy = PyObject_TypeCheck(model, ndarray_type);
  struct Output {
    nb::object object;
    std::optional<Tensor> unwrapped;
  } outputs[kMaxOutputs];
  int count = 0;
  for (int slot = 0; slot < schema.tensor_slots(); ++slot) {
    if (schema.parameter_at(slot).role != Role::kOutput || !operands[slot]) continue;
    Output& output = outputs[count++];
    if (objects[slot] != nullptr) {
      output.object = nb::borrow(objects[slot]);
    } else if (wants_numpy) {
      output.object = new_numpy_array(operands[slot], data[slot]);
    } else if (prepared.device() != kHost) {
      output.object = allocate_in_framework(prepared.backend(), operands[slot], model, frame.stream,
                                            data[slot]);
      if (!output.object.is_valid()) expect_no_capture(prepared, operands[slot], frame.stream);
    } else if (producer_of(model).is_torch) {
      output.object = new_torch_tensor(operands[slot], data[slot]);
    }
    if (!output.object.is_valid()) {
      data[slot] = output.unwrapped.emplace(Tensor::allocate(operands[slot])).data;
    }
  }
  run(schema, prepared, frame);
  // Only now, since a framework may copy what it is handed.
  for (Output& output : std::span(outputs, count)) {
    if (output.unwrapped) output.object = hand_to_framework(std::move(*output.unwrapped), model);
  }
  if (count <= 1) return count == 0 ? nb::none() : std::move(outputs[0].object);
  nb::list all;
  for (Output& output : std::span(outputs, count)) all.append(output.object);
  return nb::tuple(all);
}

}  // namespace hotops::python
