#include "backends/cpu/packed/block_panels.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

// Calls `copy(place in the panel's block, place in the source's, bytes)` for all but a column's
// codes.
template <BlockFormat kFormat, class Copy>
HOTOPS_INLINE void for_each_header(int64_t column, Copy copy) {
  using B = PanelBlock<kFormat>;
  const auto copy_part = [&](int at, BlockPart part, int bytes) HOTOPS_INLINE_LAMBDA {
    if (bytes != 0) copy(at + bytes * column, part.at, bytes);
  };
  copy_part(0, B::kLayout.scale, B::kLayout.scale.bits / 8);
  copy_part(B::kShiftsAt, B::kShift, B::kShift.bits / 8);
  copy_part(B::kHighFactorsAt, B::kLayout.high_factors, B::kHighFactorBytes);
  for (int i = 0; i < B::kFactorWords; ++i) {
    copy(B::kFactorsAt + i * B::kWordBytes + 4 * column, B::kLayout.factors.at + 4 * i, 4);
  }
}

template <BlockFormat kFormat>
void pack_blocks(std::byte* panel, Columns columns, int64_t blocks, uint32_t flipped) {
  using B = PanelBlock<kFormat>;
  uintptr_t ahead = address_of(columns.first) + kPanelColumns * columns.stride;
  for (; blocks > 0; --blocks, panel += B::kBytes, columns.first += B::kLayout.bytes) {
    for (int line = 0; line < B::kBytes; line += kCacheLineBytes) prefetch_to_l2(ahead + line);
    ahead += B::kBytes;
    for (int column = 0; column < kPanelColumns; ++column) {
      for_each_header<kFormat>(column, [&](int64_t to, int from, int bytes) HOTOPS_INLINE_LAMBDA {
        __builtin_memcpy(panel + to, columns.first + column * columns.stride + from, bytes);
      });
    }
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      std::byte* stored = panel + B::kCodesAt + vector * kVectorBytes;
      U32 nans{};
      const auto store_piece = [&](const U32* codes, int) HOTOPS_INLINE_LAMBDA {
        if (has_floats(kFormat)) nans |= nan_lanes(codes);
        const auto bottom = [=](int index) HOTOPS_INLINE_LAMBDA { return codes[index]; };
        HOTOPS_UNROLL
        for (int index = 0; index < B::kBits; ++index, stored += B::kWordBytes) {
          U32 all = codes[index];
          HOTOPS_UNROLL
          for (int word = B::kBits; word < kPieceWords; ++word) {
            const auto share = B::share_of(word, index);
            all |= ((codes[word] ^ B::codes(word, bottom)) & share.mask) << share.shift;
          }
          if (B::kBits == 8) all = has_floats(kFormat) ? in_pairs(all) : all ^ flipped;
          __builtin_memcpy(stored, &all, sizeof all);
        }
      };
      for_each_stored_piece<kFormat>(
          {columns.first + vector * kColumns * columns.stride, columns.stride}, store_piece);
      for (int i = 0; has_floats(kFormat) && i < kColumns; ++i) {
        panel[B::kNansAt + vector * kColumns + i] = static_cast<std::byte>(nans[i]);
      }
    }
  }
}

// Adds the lowest bits of four codes, from `index` on, to a part that started as zeros.
template <BlockPart kPart>
HOTOPS_INLINE void put_codes(std::byte* block, int index, uint32_t codes) {
  constexpr int kShares = 8 / kPart.bits, kAtOnce = kPart.run % 4 == 0 ? 4 : 1;
  codes &= ((1u << kPart.bits) - 1) * kEachByte;
  HOTOPS_UNROLL
  for (int i = index; i < index + 4; i += kAtOnce) {
    std::byte* const at = block + kPart.at + i / (kShares * kPart.run) * kPart.run + i % kPart.run;
    uint32_t bits = 0;
    __builtin_memcpy(&bits, at, kAtOnce);
    bits |= codes >> 8 * (i - index) << i / kPart.run % kShares * kPart.bits;
    __builtin_memcpy(at, &bits, kAtOnce);
  }
}

// A word of one column's codes, as the source had them.
template <BlockFormat kFormat>
HOTOPS_INLINE uint32_t source_codes(const std::byte* piece, int64_t column, int word,
                                    uint32_t flipped) {
  using B = PanelBlock<kFormat>;
  if constexpr (has_floats(kFormat)) {
    const uint16_t* const pairs =
        as<uint16_t>(piece + word * B::kWordBytes + column / kColumns * kVectorBytes);
    return pairs[column % kColumns] | uint32_t{pairs[kColumns + column % kColumns]} << 16;
  }
  return B::template codes_at<uint32_t>(piece + 4 * column, word) ^ (B::kBits == 8 ? flipped : 0);
}

template <BlockFormat kFormat>
void unpack_blocks(std::byte* row, const std::byte* panel, int64_t column, int64_t blocks,
                   uint32_t flipped) {
  using B = PanelBlock<kFormat>;
  constexpr BlockPart kLow = B::kLayout.low, kHigh = B::kLayout.high;
  __builtin_memset(row, 0, blocks * B::kLayout.bytes);
  for (; blocks > 0; --blocks, panel += B::kBytes, row += B::kLayout.bytes) {
    for_each_header<kFormat>(column, [&](int64_t from, int to, int bytes) HOTOPS_INLINE_LAMBDA {
      __builtin_memcpy(row + to, panel + from, bytes);
    });
    for (int piece = 0; piece < B::kPieces; ++piece) {
      const std::byte* const first = panel + B::kCodesAt + piece * B::kPieceBytes;
      HOTOPS_UNROLL
      for (int word = 0; word < kPieceWords; ++word) {
        const uint32_t codes = source_codes<kFormat>(first, column, word, flipped);
        const int index = piece * kPieceLength + 4 * word;
        put_codes<kLow>(row, index, codes);
        if constexpr (kHigh.bits != 0) put_codes<kHigh>(row, index, codes >> kLow.bits);
      }
    }
  }
}

template <uint32_t kFlipped>
constexpr packed::Packing kPacking = {
    .panel_columns = kPanelColumns,
    .holds = [](const WeightForm&) { return true; },
    .panel_bytes =
        [](const WeightForm& form) {
          return form.inputs / block_length(form.format) * packed_block_bytes(form.format) *
                 kPanelColumns;
        },
    .pack_panel =
        [](const WeightForm& form, const std::byte* source, int64_t stride, std::byte* panel) {
          const auto pack = visit_format(
              form.format, [](auto tag) { return &pack_blocks<decltype(tag)::value>; });
          pack(panel, {source, stride}, form.inputs / block_length(form.format), kFlipped);
        },
    .unpack_row =
        [](const WeightForm& form, const std::byte* panel, int64_t column, std::byte* row) {
          const auto unpack = visit_format(
              form.format, [](auto tag) { return &unpack_blocks<decltype(tag)::value>; });
          unpack(row, panel, column, form.inputs / block_length(form.format), kFlipped);
        }};

}  // namespace

constinit const packed::Packing kPlainBlockPacking = kPacking<PlainDotOfBits<8>::kFlipped>;
constinit const packed::Packing kFusedBlockPacking = kPacking<FusedDot::kFlipped>;

}  // namespace hotops::cpu::HOTOPS_ISA
