#pragma once

#include <memory>

#include "bindings/watched.h"
#include "core/recorded_call.h"

namespace hotops::python {

// Where the calling thread's recordings keep their plans. Null if it has none.
std::shared_ptr<RecordedPlans> plans_of_recordings();

// Adds a call that has run to each of the calling thread's recordings.
void add_to_recordings(const RecordedCall& call, std::span<const WatchedTensor> tensors);

void bind_graph(nb::module_& module);

}  // namespace hotops::python
