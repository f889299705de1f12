#pragma once

#include <optional>

#include "core/packed_weight.h"
#include "ops/block_checks.h"

namespace hotops::ops {

constexpr int kFirstBlockFormat = static_cast<int>(PackedAs::kFloats) + 1;
static_assert(kFirstBlockFormat + kBlockFormatCount <= kPackedAsCount);

constexpr PackedAs packed_as(BlockFormat format) {
  return static_cast<PackedAs>(kFirstBlockFormat + static_cast<int>(format));
}

// None unless it stands for blocks.
constexpr std::optional<BlockFormat> format_of(PackedAs packing) {
  const int index = static_cast<int>(packing) - kFirstBlockFormat;
  return index < 0 ? std::nullopt : std::optional(static_cast<BlockFormat>(index));
}

// Without a format, `weight` is floats.
PackedWeight pack(const Operand& weight, const void* data, std::optional<std::string_view> format,
                  void* stream);
void unpack(const PackedWeight& weight, const Operand& out, void* data, void* stream);

}  // namespace hotops::ops
