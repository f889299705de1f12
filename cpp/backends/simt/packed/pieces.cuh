#pragma once

// Reads the records of layout.h, from global or shared memory.

#include "backends/simt/device/pairs.cuh"
#include "backends/simt/device/words.cuh"
#include "backends/simt/packed/layout.h"

namespace hotops::simt::packed {

constexpr int kPieceWords = kPieceLength / 4;

// Where a piece's parts lie in its record. For a part that the format lacks, those of the major and
// the minor are some other bytes.
struct Places {
  __device__ __forceinline__ static Places of(const Format& f, int row, int piece) {
    const int lane = row * kRecordPieces + piece, share = Format::share_of(row, piece);
    const int low_bytes = min(4 * f.low_bits, kPackBytes);
    const int high_bytes = f.low_bits == 8 ? kPackBytes : 4 * f.high_bits;
    return {f.major_at(lane), f.minor_at(lane), f.piece_at(piece) + share * low_bytes,
            f.piece_at(piece) + kPanelRows * low_bytes + share * high_bytes};
  }

  int major, minor, low, high;
};

// A piece of each of several rows. It branches on the format once for all of them, and every lane
// takes the same way. Devices convert integers slowly, so a code goes into the fraction of a power
// of two, which is then taken off.
//
// With `kFolds`, that is part of the offset, and a value costs one step. Codes lie so high in the
// fraction that this is exact for a format with 16-bit scales and no offset. Others are off by up
// to 2^-15 of a step or of the value, which is enough for values that go to 16 bits.
template <int kCount, bool kFolds = false>
class Pieces {
 public:
  __device__ __forceinline__ Pieces(const Format& f, const char* const (&records)[kCount],
                                    const Places (&places)[kCount])
      : f_(f) {
    uint32_t majors[kCount], minors[kCount];
    const char *lows[kCount], *highs[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const char* const minor = records[i] + places[i].minor;
      majors[i] = load_word<uint32_t>(records[i] + places[i].major);
      minors[i] = f.minor_bytes == 2 ? load_word<uint16_t>(minor) : load_word<uint8_t>(minor);
      lows[i] = records[i] + places[i].low;
      highs[i] = records[i] + places[i].high;
    }
    read_codes(lows, highs);
    read_scales(majors, minors);
  }

  // Values `4 * word` to `4 * word + 3` of piece `i`. One NaN among codes of float8 makes the whole
  // piece NaN, which no product can tell.
  template <bool kIsFloat8>
  __device__ __forceinline__ Pack<float> values(int i, int word) const {
    const uint32_t codes = codes_[i][word];
    const ops::Scaling scaling = scalings_[i][word / (kPieceWords / 2)];
    Pack<float> values;
#pragma unroll
    for (int byte = 0; byte < 4; ++byte) {
      float code;
      if constexpr (kIsFloat8) {
        // Its sign, exponent and fraction make a float16 that is 256 times smaller.
        const uint32_t tops = pick_bytes(codes, 0, byte < 2 ? 0x1404 : 0x3424);
        const uint32_t pair = (tops & 0x80008000) | (tops >> 1 & 0x3f803f80);
        code = byte % 2 == 0 ? low_of<Half>(pair) : high_of<Half>(pair);
      } else if constexpr (kFolds) {
        code = __uint_as_float(pick_bytes(codes, f_.power, f_.selectors[byte]));
      } else {
        code = __uint_as_float(pick_bytes(codes, 0x4b000000, 0x7440 | byte)) - lowest_[i];
      }
      values.items[byte] =
          kIsFloat8 ? code * scaling.scale : fmaf(code, scaling.scale, scaling.offset);
    }
    return values;
  }

  // Makes the second half of each piece its first.
  __device__ __forceinline__ void drop_half() {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int word = 0; word < kPieceWords / 2; ++word) {
        codes_[i][word] = codes_[i][word + kPieceWords / 2];
      }
      scalings_[i][0] = scalings_[i][1];
    }
  }

 private:
  using Addresses = const char* [kCount];
  static constexpr uint32_t kEachByte = 0x01010101;

  // Calls `put(word of codes, its bits)` for all of a plane with `kBits` for each value.
  template <int kBits, class Put>
  __device__ __forceinline__ void spread(const Addresses& shares, Put put) {
    constexpr int kShares = 8 / kBits;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const auto raw = Pack<uint32_t, kBits>::load(shares[i]);
#pragma unroll
      for (int word = 0; word < kPieceWords; ++word) {
        put(codes_[i][word],
            raw.items[word / kShares] >> word % kShares * kBits & ((1 << kBits) - 1) * kEachByte);
      }
    }
  }

  __device__ __forceinline__ void read_codes(const Addresses& lows, const Addresses& highs) {
    const auto set = [](uint32_t& codes, uint32_t bits) { codes = bits; };
    const auto add = [&](uint32_t& codes, uint32_t bits) { codes += bits * (1u << f_.low_bits); };
    if (f_.low_bits == 8) {
      read_bytes(lows, 0);
      read_bytes(highs, kPieceWords / 2);
    } else if (f_.codes == ops::CodeKind::kListed) {
      look_up(lows);
    } else {
      f_.low_bits == 4 ? spread<4>(lows, set) : spread<2>(lows, set);
      if (f_.high_bits != 0) f_.high_bits == 1 ? spread<1>(highs, add) : spread<2>(highs, add);
    }
  }

  __device__ __forceinline__ void read_bytes(const Addresses& shares, int first_word) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const auto raw = Pack<uint32_t>::load(shares[i]);
#pragma unroll
      for (int word = 0; word < 4; ++word) codes_[i][first_word + word] = raw.items[word];
    }
  }

  __device__ __forceinline__ void look_up(const Addresses& shares) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const auto raw = Pack<uint32_t>::load(shares[i]);
#pragma unroll
      for (int word = 0; word < kPieceWords; ++word) {
        // Three bits of a nibble pick from each half of the table, and the fourth between those.
        const uint32_t nibbles = raw.items[word / 2], shift = word % 2 * 16;
        const uint32_t places = (nibbles & 0x77777777) >> shift;
        const uint32_t halves = ((nibbles >> 1 & 0x44444444) | 0x32103210) >> shift;
        codes_[i][word] = pick_bytes(pick_bytes(f_.table[0], f_.table[1], places),
                                     pick_bytes(f_.table[2], f_.table[3], places), halves);
      }
    }
  }

  __device__ __forceinline__ bool has_nan(int i) const {
    uint32_t carries = 0;
#pragma unroll
    for (const uint32_t codes : codes_[i]) carries |= (codes & 0x7f * kEachByte) + kEachByte;
    return (carries & 0x80 * kEachByte) != 0;
  }

  // Calls `visit(i, half)`.
  template <class Visit>
  __device__ __forceinline__ static void each_half(Visit visit) {
#pragma unroll
    for (int i = 0; i < 2 * kCount; ++i) visit(i / 2, i % 2);
  }

  // For values of `scale * (code - zero) + offset`, where `zero` is whole.
  __device__ __forceinline__ void set(int i, int half, float scale, float offset, float zero) {
    lowest_[i] = (kFolds ? __uint_as_float(f_.power) : 0x1p23f) + zero;
    scalings_[i][half] = {scale, kFolds ? fmaf(-lowest_[i], scale, offset) : offset};
  }

  __device__ __forceinline__ void read_scales(const uint32_t (&majors)[kCount],
                                              const uint32_t (&minors)[kCount]) {
    const auto d = [&](int i) { return low_of<Half>(majors[i]); };
    const auto m = [&](int i) { return high_of<Half>(majors[i]); };
    const auto set_scale = [&](int i, int half, float scale) {
      set(i, half, scale, -0.0f, f_.zero);
    };
    const auto set_factors = [&](int i, int half, uint32_t a, uint32_t b) {
      set(i, half, d(i) * static_cast<float>(a), -(m(i) * static_cast<float>(b)), f_.zero);
    };
    if (f_.scales == Scales::kHalf) {
      each_half([&](int i, int half) { set_scale(i, half, low_of<Half>(minors[i])); });
    } else if (f_.scales == Scales::kPairs) {
      each_half([&](int i, int half) { set_factors(i, half, minors[i] & 255, minors[i] >> 8); });
    } else if (f_.codes == ops::CodeKind::kFloat8) {
      each_half([&](int i, int half) {
        set_scale(i, half, 256 * __uint_as_float(has_nan(i) ? 0x7fc00000 : majors[i]));
      });
    } else if (f_.scales == Scales::kFloat) {
      each_half([&](int i, int half) {
        // With a shorter scale, the code at the zero point folds to exactly 0.
        const float scale = __uint_as_float(kFolds ? majors[i] & 0xffffff00 : majors[i]);
        const float zero = low_of<Half>(minors[i]), whole = rintf(zero);
        set(i, half, scale, (whole - zero) * scale, whole);
      });
    } else if (f_.scales == Scales::kExponent) {
      each_half([&](int i, int half) {
        const uint32_t bits = minors[i] < 2 ? 0x00200000 << minors[i] : (minors[i] - 1) << 23;
        set_scale(i, half, __uint_as_float(bits));
      });
    } else if (f_.scales == Scales::kFactors) {
      each_half([&](int i, int half) {
        const int byte = minors[i] >> half * 8 * (f_.minor_bytes - 1) & 255;
        set_scale(i, half, d(i) * static_cast<float>((byte ^ f_.factor_flip) - f_.factor_zero));
      });
    } else if (f_.scales == Scales::kHalves) {
      each_half([&](int i, int half) { set(i, half, d(i), m(i), f_.zero); });
    } else {
      each_half([&](int i, int half) {
        set_factors(i, half, minors[i] >> 8 * half & 15, minors[i] >> (8 * half + 4) & 15);
      });
    }
  }

  const Format& f_;
  uint32_t codes_[kCount][kPieceWords];
  ops::Scaling scalings_[kCount][2];  // of each half of a piece
  float lowest_[kCount];              // the power of two, with the zero in its fraction
};

constexpr int kHalfPiece = kPieceLength / 2;

// The values of a row from `kHalfPiece * index` on.
__device__ __forceinline__ void read_half_piece(const Panels& panels, const char* matrix,
                                                int64_t row, int64_t index,
                                                Pack<float> (&values)[kHalfPiece / 4]) {
  const Format& f = panels.format;
  const uint64_t piece = static_cast<uint64_t>(index) / 2;
  Pieces<1> pieces(f, {matrix + panels.record_at(row, piece / kRecordPieces)},
                   {Places::of(f, row & (kPanelRows - 1), piece % kRecordPieces)});
  if (index % 2 != 0) pieces.drop_half();
  const bool is_float8 = f.codes == ops::CodeKind::kFloat8;
#pragma unroll
  for (int word = 0; word < kHalfPiece / 4; ++word) {
    values[word] = is_float8 ? pieces.values<true>(0, word) : pieces.values<false>(0, word);
  }
}

}  // namespace hotops::simt::packed
