#pragma once

// The ways to multiply integers. In each, a 32-bit lane belongs to one column, and `add` gives it
// the products of a few of the column's codes with as many of a row's, which fill a word.
//
//   kParts              words for four codes of a row: 1 as bytes, or 2 as 16-bit numbers
//   kSumsInPairs        a lane holds two 16-bit sums until `total`
//   kFlipped            the signs that it needs flipped in four signed codes, which adds 128
//   part(codes, part)   the column's side of `term`, from four codes as bytes
//   term(column, row)   what `add` takes: the products, or the factors if one instruction does all

#include "backends/cpu/product/verbs.h"
#include "ops/blocks.h"

namespace hotops::cpu::HOTOPS_ISA {

using I16 = Vec<int16_t>;
using U16 = Vec<uint16_t>;
using U8 = Vec<uint8_t>;

// Keeps instructions in the order of the source. GCC would make a tree of the additions, which
// needs too many registers.
HOTOPS_INLINE U32 in_order(U32 sum) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(sum));
#endif
  return sum;
}

// Multiplies signed 16-bit numbers, and adds the two products in each lane.
HOTOPS_INLINE U32 multiply_pairs(U32 a, U32 b) {
#if HOTOPS_VECTOR_BYTES == 64
  return bits_as<U32>(_mm512_madd_epi16(bits_as<__m512i>(a), bits_as<__m512i>(b)));
#elif HOTOPS_VECTOR_BYTES == 32
  return bits_as<U32>(_mm256_madd_epi16(bits_as<__m256i>(a), bits_as<__m256i>(b)));
#elif defined(__SSE2__)
  return bits_as<U32>(__builtin_ia32_pmaddwd128(bits_as<I16>(a), bits_as<I16>(b)));
#else
  const auto low = [](U32 x) { return bits_as<U32>(bits_as<I32>(x << 16) >> 16); };
  const auto high = [](U32 x) { return bits_as<U32>(bits_as<I32>(x) >> 16); };
  return low(a) * low(b) + high(a) * high(b);
#endif
}

// In 16 bits, which any machine can do. Two codes as they lie are `even + 256 * odd`, and meet the
// row's even code. The odd one alone then meets the row's `odd - 256 * even`.
struct WideDot {
  static constexpr int kParts = 2;
  static constexpr bool kSumsInPairs = false;
  static constexpr uint32_t kFlipped = 0x00800080;

  HOTOPS_INLINE static U32 part(U32 codes, int part) {
    return part == 0 ? codes : bits_as<U32>(bits_as<I16>(codes) >> 8);
  }
  HOTOPS_INLINE static U32 term(U32 column, U32 row) {
    return in_order(multiply_pairs(column, row));
  }
  HOTOPS_INLINE static U32 add(U32 sum, U32 term) { return in_order(sum + term); }
  HOTOPS_INLINE static I32 total(U32 sum) { return bits_as<I32>(sum); }
};

struct Factors {
  U32 column, row;
};

struct ByteDot {
  static constexpr int kParts = 1;
  static constexpr bool kSumsInPairs = false;

  HOTOPS_INLINE static U32 part(U32 codes, int) { return codes; }
  HOTOPS_INLINE static Factors term(U32 column, U32 row) { return {column, row}; }
  HOTOPS_INLINE static I32 total(U32 sum) { return bits_as<I32>(sum); }
};

#if HOTOPS_VECTOR_BYTES >= 32

// Twice as fast as WideDot, but only for codes of up to 6 bits. Its sums may wrap on their way, as
// long as they end within 16 bits: 16 products of 127 and 16 do, and so do 8 of 127 and 32.
struct NarrowDot : ByteDot {
  static constexpr bool kSumsInPairs = true;
  static constexpr uint32_t kFlipped = 0;

  HOTOPS_INLINE static U32 term(U32 column, U32 row) {
#if HOTOPS_VECTOR_BYTES == 64
    const auto pairs = _mm512_maddubs_epi16(bits_as<__m512i>(column), bits_as<__m512i>(row));
#else
    const auto pairs = _mm256_maddubs_epi16(bits_as<__m256i>(column), bits_as<__m256i>(row));
#endif
    return in_order(bits_as<U32>(pairs));
  }
  HOTOPS_INLINE static U32 add(U32 sum, U32 term) {
    return in_order(bits_as<U32>(bits_as<U16>(sum) + bits_as<U16>(term)));
  }
  HOTOPS_INLINE static I32 total(U32 sum) {
    return bits_as<I32>(multiply_pairs(sum, splat(0x00010001u)));
  }
};

#if HOTOPS_VECTOR_BYTES == 32
// For codes of 8 bits that are looked up, which WideDot takes too long to split.
struct SignedDot : ByteDot {
  static constexpr uint32_t kFlipped = 0;

  HOTOPS_INLINE static U32 term(U32 column, U32 row) {
    const __m256i codes = bits_as<__m256i>(row);
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(codes),
                                               _mm256_sign_epi8(bits_as<__m256i>(column), codes));
    return in_order(multiply_pairs(bits_as<U32>(pairs), splat(0x00010001u)));
  }
  HOTOPS_INLINE static U32 add(U32 sum, U32 term) { return in_order(sum + term); }
};
#endif

// VNNI. Its intrinsic would need a target attribute on each template that this is inlined into.
struct FusedDot : ByteDot {
  static constexpr uint32_t kFlipped = 0x80808080;

#if HOTOPS_VECTOR_BYTES == 64
  HOTOPS_INLINE static U32 add(U32 sum, Factors term) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(term.column), "v"(term.row));
    return sum;
  }
#else
  HOTOPS_INLINE static U32 add(U32 sum, Factors term) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(term.column), "x"(term.row));
    return sum;
  }
#endif
};

constexpr Features kFusedDotFeature = kIsAvx512 ? feature::kAvx512Vnni : feature::kAvxVnni;

template <int kBits>
using PlainDotOfBits = std::conditional_t<kBits == 8, WideDot, NarrowDot>;

#elif defined(HOTOPS_HAS_NEON)

// The dot product extension.
struct FusedDot : ByteDot {
  static constexpr uint32_t kFlipped = 0;

  HOTOPS_INLINE static U32 add(U32 sum, Factors term) {
#if defined(__ARM_FEATURE_DOTPROD)
    return bits_as<U32>(vdotq_s32(bits_as<int32x4_t>(sum), bits_as<int8x16_t>(term.column),
                                  bits_as<int8x16_t>(term.row)));
#else
    // `sdot` by its encoding, since some assemblers refuse the name for Armv8.0. Each .Lvector_vN
    // is the number of that register.
    asm(".irp "
        "n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        ".set .Lvector_v\\n, \\n\n.endr\n"
        ".inst 0x4e809400 + .Lvector_%0 + (.Lvector_%1 << 5) + (.Lvector_%2 << 16)"
        : "+w"(sum)
        : "w"(term.column), "w"(term.row));
    return sum;
#endif
  }
};

struct LongDot : ByteDot {
  static constexpr uint32_t kFlipped = 0;

  HOTOPS_INLINE static U32 add(U32 sum, Factors term) {
    const auto a = bits_as<int8x16_t>(term.column), b = bits_as<int8x16_t>(term.row);
    const int16x8_t pairs =
        vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    return bits_as<U32>(vpadalq_s16(bits_as<int32x4_t>(sum), pairs));
  }
};

constexpr Features kFusedDotFeature = feature::kNeonDot;

template <int>
using PlainDotOfBits = LongDot;

#else

using FusedDot = WideDot;
constexpr Features kFusedDotFeature = 0;  // there is none

template <int>
using PlainDotOfBits = WideDot;

#endif

#if HOTOPS_VECTOR_BYTES != 32
using SignedDot = PlainDotOfBits<8>;
#endif

}  // namespace hotops::cpu::HOTOPS_ISA
