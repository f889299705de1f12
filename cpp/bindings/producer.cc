#include "bindings/producer.h"

#include <algorithm>

#include "bindings/packed_weight.h"
#include "bindings/tensor.h"
#include "bindings/torch_library.h"

namespace hotops::python {
namespace {

size_t places_used = 0;

const DLPackExchangeAPI* known_exchange(nb::handle capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), kExchangeCapsule)) return nullptr;
  const auto* header =
      static_cast<DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule.ptr(), kExchangeCapsule));
  while (header != nullptr && header->version.major != DLPACK_MAJOR_VERSION) {
    header = header->prev_api;
  }
  return reinterpret_cast<const DLPackExchangeAPI*>(header);
}

Producer classify(PyTypeObject* type) {
  const nb::object found = ask_producers("classify", nb::handle(reinterpret_cast<PyObject*>(type)));
  Producer producer{};
  producer.type = type;
  producer.route = static_cast<Route>(nb::cast<int>(found.attr("route")));
  producer.is_torch = nb::cast<bool>(found.attr("is_torch"));
  producer.is_immutable = nb::cast<bool>(found.attr("is_immutable"));
  producer.exchange = known_exchange(nb::getattr(found, "exchange"));
  if (producer.route == Route::kExchange && producer.exchange == nullptr) {
    producer.route = Route::kProtocol;
  }
  if (type == tensor_type) producer.route = Route::kOwn;
  if (PyType_IsSubtype(type, packed_type)) producer.route = Route::kPacked;
  if (producer.is_torch) load_torch_library();
  producer.has_torchs_exchange =
      producer.route == Route::kExchange && nb::cast<bool>(found.attr("has_torchs_exchange"));
  producer.version = type->tp_version_tag;
  return producer;
}

Producer& place_of(const PyTypeObject* type) {
  size_t place = first_place_of(type);
  while (producers[place].type != nullptr && producers[place].type != type) {
    place = (place + 1) % kProducerPlaces;
  }
  return producers[place];
}

}  // namespace

Producer producers[kProducerPlaces];

const Producer& find_producer(PyTypeObject* type) {
  if (const Producer& known = place_of(type); known.type && known.version == type->tp_version_tag) {
    return known;
  }
  const Producer producer = classify(type);
  static Producer untracked;  // by CPython, so its changes would go unseen
  if (producer.version == 0) return untracked = producer;
  if (++places_used > kProducerPlaces / 2) {
    std::ranges::fill(producers, Producer{});
    places_used = 1;
  }
  return place_of(type) = producer;
}

}  // namespace hotops::python
