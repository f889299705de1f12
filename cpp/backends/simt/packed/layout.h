#pragma once

// How a GPU lays out packed blocks. Vendors' compilers see it, so it is C++17.
//
// A piece is 32 consecutive values of a row, and a panel is eight rows, the last one padded with
// zeros. A panel is a series of records, each of four pieces of all its rows: one piece for each of
// 32 lanes. A tensor core may take its terms in any order, so a lane's piece is its share of eight
// instructions, under one scale.
//
// A record has these sections, and a panel's last one ends after its last piece:
//
//   majors  four bytes for each block of a row that it touches: `d`, and `m` if there is one
//   minors  one or two bytes for each lane: its factors, its zero point, or a `d` that fits
//   codes   for each piece, two planes with a share for each row: the low bits and the high ones,
//           or the halves of a piece of bytes
//
// So all formats are read by one kernel, which branches on a few kinds of codes and of scales.

#include "backends/simt/kernel.h"
#include "core/arithmetic.h"
#include "ops/blocks.h"

namespace hotops::simt::packed {

constexpr int kPieceLength = 32, kPanelRows = 8, kRecordPieces = 4;
constexpr int kRecordLength = kRecordPieces * kPieceLength, kLanes = kPanelRows * kRecordPieces;
constexpr int kMajorBytes = 4;
constexpr int kMostRecordBytes = kLanes * (kPieceLength + 2);

// What a lane's major and minor hold.
enum class Scales : uint8_t {
  kHalf,         // none, and `d`
  kExponent,     // none, and a byte for a power of two
  kHalves,       // `d` and `m`, and none
  kFloat,        // `d` in float32, and the zero point or none
  kPairs,        // `d` and `m`, and a byte for each
  kNibblePairs,  // `d` and `m`, and for each half of the piece a nibble for each
  kFactors,      // `d`, and a byte for the piece or for each half of it
};

struct Format {
  static constexpr Format of(ops::BlockFormat format);

  constexpr int minor_at(int lane) const { return minors_at + lane * minor_bytes; }
  constexpr int major_at(int lane) const { return (lane >> major_shift) * kMajorBytes; }
  constexpr int piece_at(int piece) const { return codes_at + piece * piece_bytes; }

  // Which share of a plane a row has. Eight consecutive lanes then read from different banks.
  static constexpr int share_of(int row, int piece) { return row ^ 2 * piece; }

  // Each `run` bytes hold codes as in an ops::BlockPart. Those of a word then come out as the bytes
  // of words, by a shift and a mask or by looking up nibbles.
  constexpr int run() const { return codes == ops::CodeKind::kListed ? 1 : 4; }

  ops::CodeKind codes;
  Scales scales;
  int low_bits, high_bits;
  int major_shift, minor_bytes;
  int minors_at, codes_at, piece_bytes, record_bytes;
  float zero;                    // the code that stands for 0. Signed ones are stored plus 128
  int factor_flip, factor_zero;  // likewise: a factor is `(byte ^ flip) - zero`
  uint32_t table[4];             // of listed codes
  // A power of two, and for `pick_bytes` the ways to add each byte of a word of codes to it.
  uint32_t power, selectors[4];
};

constexpr Scales scales_of(const ops::BlockLayout& layout) {
  using ops::FactorKind;
  switch (layout.factor_kind) {
    case FactorKind::kPairs:
      return Scales::kPairs;
    case FactorKind::kNibblePairs:
      return Scales::kNibblePairs;
    case FactorKind::kSigned:
    case FactorKind::kSplit:
      return Scales::kFactors;
    case FactorKind::kNone:
      break;
  }
  if (layout.scale.bits == 16) return layout.offset.bits == 0 ? Scales::kHalf : Scales::kHalves;
  return layout.scale.bits == 8 ? Scales::kExponent : Scales::kFloat;
}

constexpr bool has_majors(Scales scales) {
  return scales != Scales::kHalf && scales != Scales::kExponent;
}

constexpr Format Format::of(ops::BlockFormat format) {
  const ops::BlockLayout layout = ops::layout_of(format);
  Format f{};
  f.codes = layout.code_kind;
  f.scales = scales_of(layout);
  f.low_bits = layout.low.bits;
  f.high_bits = layout.high.bits;
  const int pieces = layout.length / kPieceLength;
  f.major_shift = pieces >= kRecordPieces || !has_majors(f.scales) ? 2 : pieces - 1;
  f.minor_bytes = !has_majors(f.scales)        ? layout.scale.bits / 8
                  : f.scales == Scales::kPairs ? 2
                  : layout.factors.bits != 0   ? kPieceLength / layout.factors.serves
                                               : layout.zero_point.bits / 8;
  f.minors_at = has_majors(f.scales) ? f.major_at(kLanes) : 0;
  f.codes_at = f.minor_at(kLanes);
  f.piece_bytes = kPanelRows * kPieceLength * (f.low_bits + f.high_bits) / 8;
  f.record_bytes = f.piece_at(kRecordPieces);
  const bool reaches_128 = f.low_bits == 8 || f.codes == ops::CodeKind::kListed;
  f.zero = reaches_128 ? 128 : layout.zero;
  f.power = reaches_128 ? 0x47000000 : 0x43000000;
  for (int i = 0; i < 4; ++i) f.selectors[i] = reaches_128 ? 0x7404 | i << 4 : 0x7044 | i << 8;
  f.factor_flip = layout.factor_kind == ops::FactorKind::kSigned ? 128 : 0;
  f.factor_zero = layout.factor_kind == ops::FactorKind::kSigned ? 128 : 32;
  for (int i = 0; i < 16; ++i) f.table[i / 4] |= uint32_t(layout.table[i] + 128) << i % 4 * 8;
  return f;
}

// The panels of a matrix, or of each expert's.
struct Panels {
  constexpr int64_t record_at(int64_t row, int64_t record) const {
    return row / kPanelRows * panel_bytes + record * format.record_bytes;
  }

  Format format;
  int64_t rows, pieces, records;
  int last_record_bytes;
  int64_t panel_bytes, matrix_bytes;
};

}  // namespace hotops::simt::packed
