#pragma once

#include <string_view>

#include "core/operand.h"
#include "ops/blocks.h"

namespace hotops::ops {

// `name` is a schema's choice of a block format.
BlockFormat block_format(std::string_view name);

// The bytes of the blocks for a row of `values`. Throws unless the row fills whole blocks.
int64_t packed_length(const Operand& values, std::string_view format);

// The number of values in a row of `blocks`. Throws unless the row is whole blocks of uint8.
int64_t unpacked_length(const Operand& blocks, std::string_view format);

// Throws unless the rows of `blocks` hold as many values as those of `input`, which is at
// most float32. Packed blocks must be of that format.
void expect_blocks_for(const Operand& blocks, std::string_view format, const Operand& input);

}  // namespace hotops::ops
