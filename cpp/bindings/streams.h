#pragma once

#include <span>

#include "bindings/errors.h"
#include "core/layout.h"

namespace hotops::python {

// How to ask a tensor's framework which stream is current. Both pointers outlive every tensor.
struct StreamSource {
  const DLPackExchangeAPI* exchange = nullptr;
  PyObject* getter = nullptr;  // of the device's type and number

  explicit operator bool() const { return exchange != nullptr || getter != nullptr; }
  // The default stream, where there is no one to ask.
  void* current(Device device) const;
};

StreamSource stream_source_of(PyObject* tensor, Device device);

// torch_npu queues its launches on the host, and sends them on when it is asked for its stream. So
// the forks are asked even by a call that was given one.
inline bool is_always_asked(Device device) { return device.type == kDLExtDev; }

// That of the first tensor on `device` whose framework has one.
void* current_stream(Device device, std::span<PyObject* const> tensors, const Layout* layouts);

}  // namespace hotops::python
