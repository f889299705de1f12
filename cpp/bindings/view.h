#pragma once

#include <vector>

#include "bindings/errors.h"

namespace hotops::python {

// What intake learns of a tensor besides its Layout.
struct View {
  void* data;
  const char* why_read_only;  // null if it may be written. Only complete under Access::kWrite
};

enum class Access : bool { kRead, kWrite };

constexpr const char* kIsReadOnly = "is read-only";
constexpr const char* kRequiresGrad = "requires grad";

// Exports that must outlive the call.
struct Borrowed : std::vector<nb::object> {
  bool from_torch = false;  // whether any of the call's memory is torch's, exported or not
};

}  // namespace hotops::python
