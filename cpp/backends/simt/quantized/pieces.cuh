#pragma once

// Reads the layouts of ops/block_layout.h, four codes to a word.

#include "backends/simt/device/pairs.cuh"
#include "backends/simt/device/words.cuh"
#include "backends/simt/quantized/storage.h"

namespace hotops::simt::quantized {

struct Octet {
  float items[kOctet];
};

// Floats as they were loaded, from an address that is aligned to 16 bytes.
template <class T>
class RawOctet {
 public:
  RawOctet() = default;
  __device__ __forceinline__ explicit RawOctet(const char* address) {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) packs_[i] = Pack<uint32_t>::load(address + i * kPackBytes);
  }

  __device__ __forceinline__ Octet values() const {
    Octet octet;
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      if constexpr (kPacks == 2) {
        octet.items[i] = __uint_as_float(packs_[i / 4].items[i % 4]);
      } else {
        octet.items[i] = to_float(T{static_cast<uint16_t>(packs_[0].items[i / 2] >> i % 2 * 16)});
      }
    }
    return octet;
  }

 private:
  static constexpr int kPacks = kOctet * sizeof(T) / kPackBytes;

  Pack<uint32_t> packs_[kPacks];
};

__device__ __forceinline__ Octet load_octet(const char* row, DType dtype, int64_t first) {
  if (dtype == DType::kFloat32) return RawOctet<float>(row + first * 4).values();
  return dtype == DType::kFloat16 ? RawOctet<Half>(row + first * 2).values()
                                  : RawOctet<BFloat16>(row + first * 2).values();
}

template <class T>
__device__ __forceinline__ void store_octet(T* to, const Octet& octet) {
  constexpr int kItems = kPackBytes / sizeof(T);
#pragma unroll
  for (int first = 0; first < kOctet; first += kItems) {
    Pack<T> pack;
#pragma unroll
    for (int i = 0; i < kItems; ++i) pack.items[i] = from_float<T>(octet.items[first + i]);
    pack.store(to + first);
  }
}

// A piece of a row of floats.
template <class T>
class Piece {
 public:
  static constexpr int kGap = kOctet;
  static constexpr bool kHasScale = false, kHasOffset = false;

  Piece() = default;
  __device__ __forceinline__ Piece(const char* row, int64_t piece)
      : octets_{RawOctet<T>(row + piece * kPieceValues * sizeof(T)),
                RawOctet<T>(row + (piece * kPieceValues + kOctet) * sizeof(T))} {}

  __device__ __forceinline__ Octet codes(int octet) const { return octets_[octet].values(); }
  __device__ __forceinline__ Octet values(int octet) const { return codes(octet); }

 private:
  RawOctet<T> octets_[2];
};

// A piece of a row of blocks, which has the alignment of their format.
template <BlockFormat kFormat>
class Piece<ops::FormatTag<kFormat>> {
 public:
  static constexpr int kGap = gap_of(kFormat);
  static constexpr bool kHasScale = true, kHasOffset = ops::layout_of(kFormat).offset.bits != 0;

  Piece() = default;
  __device__ __forceinline__ Piece(const char* row, int64_t piece) {
    constexpr unsigned kPieces = ops::block_length(kFormat) / kPieceValues;
    const char* const block = row + static_cast<uint64_t>(piece) / kPieces * kBlockBytes;
    const unsigned place = static_cast<unsigned>(piece) % kPieces;
    read_codes(block, place);
    read_scaling(block, place);
  }

  // A value is `scale * code + offset`.
  __device__ __forceinline__ float scale(int octet) const { return scalings_[octet].scale; }
  __device__ __forceinline__ float offset(int octet) const { return scalings_[octet].offset; }

  // Devices convert integers slowly, so each byte goes into the fraction of a power of two.
  __device__ __forceinline__ Octet codes(int octet) const {
    Octet codes;
#pragma unroll
    for (int i = 0; i < kOctet; i += 2) {
      const uint32_t pair = codes_[octet].words[i / 4] >> i % 4 * 8;
      if constexpr (kCodeKind == ops::CodeKind::kFloat8) {
        codes.items[i] = half_of(half_bits_of(Float8E4M3{static_cast<uint8_t>(pair)}));
        codes.items[i + 1] = half_of(half_bits_of(Float8E4M3{static_cast<uint8_t>(pair >> 8)}));
      } else {
        codes.items[i] = __uint_as_float((pair & 0xff) | 0x4b000000) - (0x1p23f + kZero);
        codes.items[i + 1] = __uint_as_float((pair & 0xff00) | 0x47000000) - (0x1p15f + kZero);
      }
    }
    if constexpr (kHasZeroPoint) {
#pragma unroll
      for (float& code : codes.items) code -= zero_point_;
    }
    return codes;
  }

  __device__ __forceinline__ Octet values(int octet) const {
    Octet values = codes(octet);
#pragma unroll
    for (float& value : values.items) {
      value = kHasOffset ? fmaf(scale(octet), value, offset(octet)) : scale(octet) * value;
    }
    return values;
  }

 private:
  static constexpr int kBlockBytes = ops::block_bytes(kFormat), kAlignment = alignment_of(kFormat);
  static constexpr ops::CodeKind kCodeKind = ops::layout_of(kFormat).code_kind;
  static constexpr bool kHasZeroPoint = ops::layout_of(kFormat).zero_point.bits != 0;
  // The byte of `codes_` that stands for 0.
  static constexpr int kZero =
      kCodeKind == ops::CodeKind::kFloat8 ? 0
      : kCodeKind == ops::CodeKind::kListed || ops::layout_of(kFormat).low.bits == 8
          ? 128
          : ops::layout_of(kFormat).zero;
  static constexpr uint32_t kEachByte = 0x01010101;

  struct Bytes {
    uint32_t words[2];
  };

  __device__ __forceinline__ static Bytes load_bytes(const char* address) {
    if constexpr (kAlignment >= 8) {
      return bits_as<Bytes>(load_word<uint2>(address));
    } else if constexpr (kAlignment == 4) {
      return {{load_word<uint32_t>(address), load_word<uint32_t>(address + 4)}};
    } else if constexpr (kAlignment == 2) {
      return {{load_halves(address), load_halves(address + 4)}};
    } else {
      Bytes bytes{};
#pragma unroll
      for (int i = 0; i < kOctet; ++i) {
        bytes.words[i / 4] |= uint32_t{load_word<uint8_t>(address + i)} << i % 4 * 8;
      }
      return bytes;
    }
  }
  __device__ __forceinline__ static uint32_t load_halves(const char* address) {
    return load_word<uint16_t>(address) | uint32_t{load_word<uint16_t>(address + 2)} << 16;
  }
  template <int kAt>
  __device__ __forceinline__ static uint32_t load_four(const char* block) {
    return (kAlignment | kAt) % 4 == 0 ? load_word<uint32_t>(block + kAt)
                                       : load_halves(block + kAt);
  }
  __device__ __forceinline__ static float half_of(uint32_t bits) {
    return to_float(Half{static_cast<uint16_t>(bits)});
  }

  static constexpr uint32_t table_word(int word) {
    uint32_t items = 0;
    for (int i = 0; i < 4; ++i) {
      items |= static_cast<uint32_t>(ops::layout_of(kFormat).table[4 * word + i] + kZero) << 8 * i;
    }
    return items;
  }
  __device__ __forceinline__ static uint32_t look_up(uint32_t indices) {
    constexpr uint32_t kFirst = table_word(0), kSecond = table_word(1);
    constexpr uint32_t kThird = table_word(2), kFourth = table_word(3);
    const uint32_t pairs = indices | indices >> 4;
    const uint32_t selectors = (pairs & 0x77) | (pairs >> 8 & 0x7700);
    const uint32_t is_upper = (indices >> 3 & kEachByte) * 0xff;
    return (pick_bytes(kFirst, kSecond, selectors) & ~is_upper) |
           (pick_bytes(kThird, kFourth, selectors) & is_upper);
  }

  // Sets each code to its low bits, below `upper(octet, word)`. Both octets are in the same bytes.
  template <class Upper>
  __device__ __forceinline__ void read_low_bits(const char* block, unsigned place, Upper upper) {
    constexpr ops::BlockPart kLow = ops::layout_of(kFormat).low;
    constexpr unsigned kInRun = kLow.run / kOctet, kPairs = 4 / kLow.bits;
    const unsigned run = place / (kInRun * kPairs), pair = place / kInRun % kPairs;
    const Bytes bytes = load_bytes(block + kLow.at + run * kLow.run + place % kInRun * kOctet);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int octet = i / 2, word = i % 2;
      const uint32_t low =
          bytes.words[word] >> (2 * pair + octet) * kLow.bits & ((1 << kLow.bits) - 1) * kEachByte;
      if constexpr (kCodeKind == ops::CodeKind::kListed) {
        codes_[octet].words[word] = look_up(low);
      } else {
        codes_[octet].words[word] = low | upper(octet, word) << kLow.bits;
      }
    }
  }

  __device__ __forceinline__ void read_codes(const char* block, unsigned place) {
    constexpr ops::BlockPart kLow = ops::layout_of(kFormat).low;
    constexpr ops::BlockPart kHigh = ops::layout_of(kFormat).high;
    static_assert((kLow.at | kHigh.at * (kHigh.run > 1)) % (kAlignment < 8 ? kAlignment : 8) == 0);
    static_assert(kLow.bits == 2 || kLow.bits == 4 || (kLow.bits == 8 && kHigh.bits == 0));
    if constexpr (kLow.bits == 8) {
#pragma unroll
      for (int octet = 0; octet < 2; ++octet) {
        codes_[octet] = load_bytes(block + kLow.at + place * kPieceValues + octet * kOctet);
        for (uint32_t& word : codes_[octet].words) word ^= kZero * kEachByte;
      }
    } else if constexpr (kHigh.bits == 0) {
      read_low_bits(block, place, [](int, int) { return 0u; });
    } else if constexpr (kHigh.run == 1) {
      static_assert(kHigh.bits == 1 && ops::block_length(kFormat) == 32 && kGap == 16);
      const uint32_t bits = load_four<kHigh.at>(block) >> place * kOctet;
      read_low_bits(block, place, [&](int octet, int word) {
        // The product moves each of four bits to a byte of its own.
        return (bits >> (16 * octet + 4 * word) & 15) * 0x00204081 & kEachByte;
      });
    } else {
      // Both octets have their upper bits in the same bytes.
      constexpr unsigned kBits = kHigh.bits, kRuns = kGap / 32, kPieces = 16 / kBits;
      static_assert(kHigh.run == 32 && kGap % 32 == 0 && 2 * kRuns * kBits <= 8);
      const Bytes upper = load_bytes(block + kHigh.at + place / kPieces * 32 + place % 4 * kOctet);
      const unsigned run = place % kPieces / 4, first = run / kRuns * 2 * kRuns + run % kRuns;
      read_low_bits(block, place, [&](int octet, int word) {
        return upper.words[word] >> (first + octet * kRuns) * kBits &
               ((1 << kBits) - 1) * kEachByte;
      });
    }
  }

  __device__ __forceinline__ void read_scaling(const char* block, unsigned place) {
    constexpr ops::BlockLayout kLayout = ops::layout_of(kFormat);
    static_assert(!kHasOffset ||
                  (kLayout.scale.at % 4 == 0 && kLayout.offset.at == kLayout.scale.at + 2));
    if constexpr (kLayout.factor_kind == ops::FactorKind::kPairs) {
      static_assert(kHasOffset && kLayout.scale.at == 0 && kLayout.factors.at == 4 && kGap == 32 &&
                    kAlignment == 16);
      const auto head = Pack<uint32_t>::load(block);
      // The two factors of a kind, in a byte each.
      const auto factors = [&](int kind) {
        const uint32_t first = head.items[1 + kind], shared = head.items[3] >> 4 * kind;
        const uint32_t four = place < 8 ? first & 63 * kEachByte
                                        : (shared & 15 * kEachByte) | (first >> 2 & 48 * kEachByte);
        return four >> place / 4 % 2 * 16;
      };
#pragma unroll
      for (int octet = 0; octet < 2; ++octet) {
        scalings_[octet] = {half_of(head.items[0]) * (factors(0) >> 8 * octet & 0xff),
                            -(half_of(head.items[0] >> 16) * (factors(1) >> 8 * octet & 0xff))};
      }
    } else if constexpr (kLayout.scale.bits == 8) {
      static_assert(!kHasOffset && kLayout.factors.bits == 0);
      const uint32_t bits = ops::power_bits(load_word<uint8_t>(block + kLayout.scale.at));
      scalings_[0] = scalings_[1] = {__uint_as_float(bits), 0};
    } else if constexpr (kLayout.scale.bits == 32) {
      static_assert(!kHasOffset && kLayout.factors.bits == 0);
      scalings_[0] = scalings_[1] = {__uint_as_float(load_four<kLayout.scale.at>(block)), 0};
    } else {
      const uint32_t head = kHasOffset ? load_four<kLayout.scale.at>(block)
                                       : load_word<uint16_t>(block + kLayout.scale.at);
#pragma unroll
      for (int octet = 0; octet < 2; ++octet) {
        scalings_[octet] = {half_of(head), half_of(head >> 16)};
        if constexpr (kLayout.factors.bits != 0) {
          const ops::FactorPair factors = ops::factors_at<kFormat>(
              reinterpret_cast<const uint8_t*>(block), start_of(place, kGap) + octet * kGap);
          scalings_[octet] = {half_of(head) * factors.a, -(half_of(head >> 16) * factors.b)};
        }
      }
    }
    if constexpr (kHasZeroPoint) {
      zero_point_ = half_of(load_word<uint16_t>(block + kLayout.zero_point.at));
    }
  }

  Bytes codes_[2];
  ops::Scaling scalings_[2];
  float zero_point_;
};

struct PieceValues {
  Octet octets[2];
};

// For kernels that learn the format at run time.
__device__ __forceinline__ PieceValues unpack_piece(const char* row, BlockFormat format,
                                                    int64_t index) {
  return ops::visit_format(format, [&](auto tag) {
    const Piece<decltype(tag)> piece(row, index);
    return PieceValues{{piece.values(0), piece.values(1)}};
  });
}

// The floats of a row that stand where those of a piece do.
__device__ __forceinline__ PieceValues load_piece(const char* row, DType dtype, int64_t index,
                                                  int gap) {
  const int64_t first = start_of(index, gap);
  return {{load_octet(row, dtype, first), load_octet(row, dtype, first + gap)}};
}

}  // namespace hotops::simt::quantized
