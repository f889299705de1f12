#include "bindings/numpy_allocations.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

namespace hotops::python {
namespace {

constexpr const char* kHandlerCapsule = "mem_handler";

// Passes every request on to the handler that it replaced.
struct Handler : PyDataMem_Handler {
  nb::object replaced;
  PyDataMemAllocator inner;
  NumPyAllocations::Listener listener;

  void* told(void* data, size_t bytes) const noexcept {
    if (data != nullptr) listener(data, bytes);
    return data;
  }
};

const Handler& self(void* context) { return *static_cast<const Handler*>(context); }

PyDataMem_Handler* handler_in(PyObject* capsule) {
  return static_cast<PyDataMem_Handler*>(PyCapsule_GetPointer(capsule, kHandlerCapsule));
}

constexpr PyDataMemAllocator kTelling{
    nullptr,
    [](void* context, size_t bytes) {
      const Handler& handler = self(context);
      return handler.told(handler.inner.malloc(handler.inner.ctx, bytes), bytes);
    },
    [](void* context, size_t count, size_t size) {
      const Handler& handler = self(context);
      return handler.told(handler.inner.calloc(handler.inner.ctx, count, size), count * size);
    },
    [](void* context, void* data, size_t bytes) {
      const Handler& handler = self(context);
      return handler.told(handler.inner.realloc(handler.inner.ctx, data, bytes), bytes);
    },
    [](void* context, void* data, size_t bytes) {
      self(context).inner.free(self(context).inner.ctx, data, bytes);
    }};

}  // namespace

NumPyAllocations::NumPyAllocations(Listener listener) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  const nb::object replaced = checked(PyDataMem_GetHandler());
  auto* handler = new Handler{{"hotops.record", 1, kTelling},
                              replaced,
                              handler_in(replaced.ptr())->allocator,
                              std::move(listener)};
  handler->allocator.ctx = handler;
  handler_ = checked(
      PyCapsule_New(static_cast<PyDataMem_Handler*>(handler), kHandlerCapsule,
                    [](PyObject* dying) { delete static_cast<Handler*>(handler_in(dying)); }));
  checked(PyDataMem_SetHandler(handler_.ptr()));
}

// Where another has been put on top, or on another thread, this one stays, and does no harm.
NumPyAllocations::~NumPyAllocations() {
  const nb::error_scope pending;
  if (nb::steal(PyDataMem_GetHandler()).ptr() != handler_.ptr()) return;
  const Handler* handler = static_cast<Handler*>(handler_in(handler_.ptr()));
  Py_XDECREF(PyDataMem_SetHandler(handler->replaced.ptr()));
}

}  // namespace hotops::python
