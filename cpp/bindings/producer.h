#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

#include "bindings/errors.h"

namespace hotops::python {

// In the order of hotops._producers.Route.
enum class Route : uint8_t {
  kNotATensor,
  kRefused,
  kOwn,
  kNumPy,
  kExchange,
  kProtocol,
  kCapsule,
  kByInstance,
  kPacked,
};

// How the objects of one Python type are read. Its pointers are borrowed from the type.
struct Producer {
  PyTypeObject* type;
  unsigned int version;  // CPython changes it with the type, and never gives it to another
  Route route;
  bool is_torch;
  bool is_immutable;
  bool has_torchs_exchange;  // rather than a subclass's
  const DLPackExchangeAPI* exchange;
};

constexpr size_t kProducerPlaces = 256;
extern Producer producers[kProducerPlaces];

inline size_t first_place_of(const PyTypeObject* type) {
  return reinterpret_cast<uintptr_t>(type) * 0x9e3779b97f4a7c15 >> 56;
}

const Producer& find_producer(PyTypeObject* type);

// Valid until Python code next runs.
inline const Producer& producer_of(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  const Producer& first = producers[first_place_of(type)];
  return first.type == type && first.version == type->tp_version_tag ? first : find_producer(type);
}

inline constinit LazyModule ask_producers{"hotops._producers"};

}  // namespace hotops::python
