#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

struct LogitEdit {
  int64_t token;
  double addend;
};

// Divides each listed logit by `penalty`, or multiplies it unless it is positive, and then adds.
// `stride` counts elements.
using LogitEditor = void (*)(void* logits, int64_t stride, const LogitEdit* edits, int64_t count,
                             double penalty);

HOTOPS_DECLARE_PER_ISA(LogitEditor logit_editor(DType dtype))

}  // namespace hotops::cpu
