#include "bindings/streams.h"

#include "bindings/producer.h"
#include "bindings/tensor.h"
#include "bindings/values.h"

namespace hotops::python {

void* StreamSource::current(Device device) const {
  if (getter != nullptr) {
    const nb::object handle =
        checked(in_python(PyObject_CallFunction, getter, "ii", int{device.type}, device.id));
    return reinterpret_cast<void*>(read_integer(handle.ptr(), {"stream"}));
  }
  void* stream = nullptr;
  if (exchange != nullptr &&
      in_python(exchange->current_work_stream, static_cast<DLDeviceType>(device.type), device.id,
                &stream) != 0) {
    throw nb::python_error();
  }
  return stream;
}

StreamSource stream_source_of(PyObject* tensor, Device device) {
  if (device == kHost) return {};
  const Producer producer = producer_of(tensor);
  if (producer.route == Route::kOwn) return tensor_of(tensor).streams;
  // For a plugin's device the exchange table may give a null stream, whichever is current.
  if (producer.exchange != nullptr && device.type != kDLExtDev) return {producer.exchange};
  if (producer.route == Route::kCapsule || producer.route == Route::kPacked) return {};
  const nb::object getter = ask_producers("stream_getter", nb::handle(tensor));
  return getter.is_none() ? StreamSource{producer.exchange} : StreamSource{nullptr, getter.ptr()};
}

void* current_stream(Device device, std::span<PyObject* const> tensors, const Layout* layouts) {
  for (size_t slot = 0; slot < tensors.size(); ++slot) {
    if (tensors[slot] == nullptr || layouts[slot].device() != device) continue;
    if (const StreamSource source = stream_source_of(tensors[slot], device)) {
      return source.current(device);
    }
  }
  return nullptr;
}

}  // namespace hotops::python
