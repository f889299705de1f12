#include "ops/block_checks.h"

#include "ops/checks.h"
#include "ops/pack.h"

namespace hotops::ops {
namespace {

// The last axis, counted in blocks of `given` elements, as blocks of `wanted` elements.
int64_t converted_length(const Operand& tensor, std::string_view format, int given, int wanted) {
  expect_least_rank(tensor, 1);
  int64_t length = 0;
  if (tensor.shape[-1] % given != 0) {
    refuse_shape(tensor, "a last axis that is a multiple of ", given, ", for blocks of ", format);
  }
  if (__builtin_mul_overflow(tensor.shape[-1] / given, wanted, &length)) {
    refuse_shape(tensor, "shorter rows");
  }
  return length;
}

}  // namespace

BlockFormat block_format(std::string_view name) {
  for (int i = 0; i < kBlockFormatCount; ++i) {
    if (kBlockFormatNames[i] == name) return static_cast<BlockFormat>(i);
  }
  fail(ErrorKind::kValue, "'format' is '", name, "', expected a block format");
}

int64_t packed_length(const Operand& values, std::string_view format) {
  const BlockFormat known = block_format(format);
  return converted_length(values, format, block_length(known), block_bytes(known));
}

int64_t unpacked_length(const Operand& blocks, std::string_view format) {
  expect_dtype(blocks, DType::kUInt8);
  const BlockFormat known = block_format(format);
  return converted_length(blocks, format, block_bytes(known), block_length(known));
}

void expect_blocks_for(const Operand& blocks, std::string_view format, const Operand& input) {
  if (input.dtype == DType::kFloat64) {
    fail(ErrorKind::kType, input.name, " has dtype float64, expected float32, float16 or bfloat16",
         " beside blocks");
  }
  if (const auto own = format_of(blocks.packing); own && own != block_format(format)) {
    fail(ErrorKind::kValue, "'format' is '", format, "', expected '",
         kBlockFormatNames[static_cast<int>(*own)], "' as when ", blocks.name, " was packed");
  }
  const int64_t length = unpacked_length(blocks, format);
  if (length == input.shape[-1]) return;
  fail(ErrorKind::kValue, blocks.name, " has shape ", blocks.shape, ", which in ", format,
       " is rows of ", length, " values, expected ", input.shape[-1], " to suit ", input.name,
       " of shape ", input.shape);
}

}  // namespace hotops::ops
