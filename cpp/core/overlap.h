#pragma once

#include "core/operand.h"

namespace hotops {

// The question is NP-hard, so strides made to defeat the search end as kUnknown.
enum class Overlap { kNo, kYes, kUnknown };

// Whether two indices of the tensor name the same element.
Overlap self_overlap(const Operand& tensor);

// Whether the tensors share a byte, when `b` starts `distance` bytes after `a`.
Overlap overlap(const Operand& a, const Operand& b, int64_t distance);

// Throws if it may overlap itself.
void expect_distinct_elements(const Operand& written);

// For two tensors that are both written. Throws unless `found` is kNo.
void expect_apart(const Operand& a, const Operand& b, Overlap found);

}  // namespace hotops
