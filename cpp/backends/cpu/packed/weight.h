#pragma once

// A packed weight is panels, one after another. A panel holds a few outputs, which are columns of
// the product's `b`, interleaved in the order in which a kernel reads them. The last is padded.

#include <cstddef>
#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"
#include "ops/block_layout.h"

namespace hotops::cpu {

// With the process's instruction set, this decides the layout.
struct WeightForm {
  DType dtype;  // uint8 means blocks
  ops::BlockFormat format;
  int64_t outputs, inputs;  // `inputs` counts values
  Features hidden = 0;      // tests set it, to get the kernels of a machine without these
};

// Of one matrix: a multiple of 64, and no less than the source's.
int64_t packed_bytes(const WeightForm& form);

// Strides count bytes: `row_stride` parts outputs. `packed` is aligned to 64. Uses all threads.
void pack_weight(const WeightForm& form, const std::byte* source, int64_t row_stride,
                 int64_t column_stride, std::byte* packed);

// Writes `count` outputs densely, as the source had them.
void unpack_rows(const WeightForm& form, const std::byte* packed, int64_t first, int64_t count,
                 std::byte* rows);

}  // namespace hotops::cpu
