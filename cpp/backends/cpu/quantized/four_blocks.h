#pragma once

// With AVX-512 and VNNI, one row meets four blocks of q4_0 at a time. Wide loads, and sums that are
// transposed late, take two thirds of the time of `for_each_piece`, and give the same bits.

#include "backends/cpu/quantized/rounding.h"

#if HOTOPS_VECTOR_BYTES == 64

namespace hotops::cpu::HOTOPS_ISA {

// In what follows, a quarter of a vector belongs to each block.

// The codes, as 16-bit units, from loads at the first block and 8 bytes on.
struct BlockCodes {
  static constexpr int of(int lane, int lanes) {
    return lane / 8 * 9 + 1 + lane % 8 + (lane / 8 == 3 ? lanes - 4 : 0);
  }
};

// The scales of two columns, in turn.
struct ScalePairs {
  static constexpr int of(int lane, int lanes) { return lane / 8 * 9 + lane % 2 * lanes; }
};

// Each run of `kRun` lanes from `x` and `y` in turn.
template <int kRun>
struct Alternate {
  static constexpr int of(int lane, int lanes) { return lane + lane / kRun % 2 * lanes; }
};

// Of `x` and then of `y`, the even or the odd quarters.
template <int kOdd>
struct Quarters {
  static constexpr int of(int lane, int) { return (lane / 4 * 2 + kOdd) * 4 + lane % 4; }
};

// Quarter 2 * kHalf of `x` and of `y`, and then the next of each.
template <int kHalf>
struct QuartersInTurn {
  static constexpr int of(int lane, int lanes) {
    return (2 * kHalf + lane / 8) * 4 + lane / 4 % 2 * lanes + lane % 4;
  }
};

class FourBlocks {
 public:
  HOTOPS_INLINE explicit FourBlocks(const RoundedPiece<1>* pieces) : pieces_(pieces) {
    HOTOPS_UNROLL
    for (int half = 0; half < 2; ++half) {
      row_[half] = load_quarter(reinterpret_cast<const std::byte*>(pieces->words + 4 * half),
                                sizeof *pieces / 4);
    }
  }

  // `between` is called four times, for work that should be spread out.
  template <class Between>
  HOTOPS_INLINE F32 add_to(F32 sum, Columns columns, Between between) const {
    U32 dots[4], scales[4];
    HOTOPS_UNROLL
    for (int group = 0; group < 4; ++group) {
      between();
      multiply_four(dots[group], scales[group], columns);
      columns.first = opaque(columns.first + 4 * columns.stride);
    }
    const U32 even[] = {shuffle<Quarters<0>>(dots[0], dots[1]),
                        shuffle<Quarters<0>>(dots[2], dots[3])};
    const U32 odd[] = {shuffle<Quarters<1>>(dots[0], dots[1]),
                       shuffle<Quarters<1>>(dots[2], dots[3])};
    const U32 by_block[] = {
        shuffle<Quarters<0>>(even[0], even[1]), shuffle<Quarters<0>>(odd[0], odd[1]),
        shuffle<Quarters<1>>(even[0], even[1]), shuffle<Quarters<1>>(odd[0], odd[1])};
    const U32 front = shuffle<Alternate<2>>(scales[0], scales[1]);
    const U32 back = shuffle<Alternate<2>>(scales[2], scales[3]);
    const __m512i halves[] = {bits_as<__m512i>(shuffle<QuartersInTurn<0>>(front, back)),
                              bits_as<__m512i>(shuffle<QuartersInTurn<1>>(front, back))};
    HOTOPS_UNROLL
    for (int block = 0; block < 4; ++block) {
      const __m256i own = block % 2 == 0 ? _mm512_castsi512_si256(halves[block / 2])
                                         : _mm512_extracti64x4_epi64(halves[block / 2], 1);
      const I32 dot = bits_as<I32>(by_block[block] + pieces_[block].starts[0]);
      sum = fma(to_floats(dot), bits_as<F32>(_mm512_cvtph_ps(own)) * pieces_[block].scale, sum);
    }
    return sum;
  }

 private:
  // Gives four sums for each block. `heads` gets the units that hold the scales.
  HOTOPS_INLINE U32 multiply_one(U16& heads, const std::byte* blocks) const {
    heads = load_units<uint16_t>(blocks);
    asm("" : "+v"(heads));  // GCC would load it again for each use
    const U32 codes = bits_as<U32>(shuffle<BlockCodes>(heads, load_units<uint16_t>(blocks + 8)));
    return FusedDot::add(FusedDot::add(U32{}, {nibbles(codes, 0), row_[0]}),
                         {nibbles(codes, 1), row_[1]});
  }

  // In each quarter, the results of `x` come before those of `y`. 16 products of 15 and 127 fit 16
  // bits.
  HOTOPS_INLINE static U32 add_neighbours(U32 x, U32 y) {
    const __m512i packed = _mm512_packs_epi32(bits_as<__m512i>(x), bits_as<__m512i>(y));
    return multiply_pairs(bits_as<U32>(packed), splat(0x00010001u));
  }

  // For each block, the sums of four columns, and their scales twice over.
  HOTOPS_INLINE void multiply_four(U32& dots, U32& scales, Columns columns) const {
    U32 sums[2], pairs[2];
    HOTOPS_UNROLL
    for (int i = 0; i < 2; ++i) {
      U16 first, second;
      const U32 left = multiply_one(first, columns.first + 2 * i * columns.stride);
      sums[i] =
          add_neighbours(left, multiply_one(second, columns.first + (2 * i + 1) * columns.stride));
      pairs[i] = bits_as<U32>(shuffle<ScalePairs>(first, second));
    }
    dots = add_neighbours(sums[0], sums[1]);
    scales = shuffle<Alternate<1>>(pairs[0], pairs[1]);
  }

  const RoundedPiece<1>* pieces_;
  U32 row_[2];
};

}  // namespace hotops::cpu::HOTOPS_ISA

#endif
