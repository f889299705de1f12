#include "bindings/held_exports.h"

#include <algorithm>
#include <list>

#include "bindings/producer.h"
#include "bindings/streams.h"

namespace hotops::python {
namespace {

struct Held {
  std::function<bool()> is_done;
  Borrowed exports;
};

// Guarded by the GIL, and never destroyed, since the interpreter goes first.
auto& held = *new std::list<Held>;

// Dropping an export may run Python code that calls back, so the list is put in order first.
void release_finished() {
  std::list<Held> finished;
  while (!held.empty() && held.front().is_done()) {
    finished.splice(finished.end(), held, held.begin());
  }
}

}  // namespace

void hold_exports_of_unknown_streams(const PreparedCall& prepared, void* stream,
                                     std::span<PyObject* const> objects, Borrowed& exports) {
  const Device device = prepared.device();
  const bool is_needed = std::ranges::any_of(objects, [&](PyObject* object) {
    if (object == nullptr) return false;
    const Route route = producer_of(object).route;
    return (route == Route::kProtocol || route == Route::kByInstance) &&
           !stream_source_of(object, device);
  });
  // What a graph reads is its owner's to keep.
  if (!is_needed || prepared.backend().is_capturing(device, stream)) return;
  release_finished();
  held.push_back({prepared.backend().mark(device, stream), std::move(exports)});
}

}  // namespace hotops::python
