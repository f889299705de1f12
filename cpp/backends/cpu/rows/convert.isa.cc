#include "backends/cpu/rows/convert.h"

#include "backends/cpu/simd/vector.h"
#include "ops/float8.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <class To, class From>
void convert_floats(void* to, DType, const void* from, DType, int64_t count) {
  store_each(static_cast<To*>(to), count, [=](int64_t i, auto lanes) {
    return load(static_cast<const From*>(from) + i, lanes);
  });
}

// Other pairs go through a hub that holds any value of the source exactly: double, int64 or uint64,
// or float where a byte meets a narrow float. That takes far less code than a loop per pair. Blocks
// of a fixed size let the compiler vectorise.
constexpr int kBlock = 64;

template <class T>
constexpr bool kIs16BitFloat = !std::is_same_v<T, Wide<T>>;

template <class T>
constexpr bool kIsFloat8 = std::is_same_v<T, Float8E4M3> || std::is_same_v<T, Float8E5M2>;
template <class T>
constexpr bool kIsAnyFloat = kIsFloat8<T> || std::is_floating_point_v<Wide<T>>;

// Rounding to odd keeps what a second rounding needs to give the result of a single one.
HOTOPS_INLINE float round_to_odd(float value) { return value; }

HOTOPS_INLINE float round_to_odd(double value) {
  const float nearest = static_cast<float>(value);
  const uint32_t toward_zero =
      bits_as<uint32_t>(nearest) - (__builtin_fabs(nearest) > __builtin_fabs(value));
  return bits_as<float>(toward_zero | (nearest != value));
}

HOTOPS_INLINE float round_to_odd(uint64_t value) {
  constexpr uint64_t kBeyondDouble = 0x7ff;
  const uint64_t sticky = (value | ((value & kBeyondDouble) + kBeyondDouble)) & ~kBeyondDouble;
  return round_to_odd(static_cast<double>(value >> 53 != 0 ? sticky : value));
}

HOTOPS_INLINE float round_to_odd(int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  return value < 0 ? -round_to_odd(-bits) : round_to_odd(bits);
}

template <class To>
HOTOPS_INLINE To saturate(double value) {
  constexpr int kBits = 8 * sizeof(To) - std::is_signed_v<To>;
  constexpr auto kHighest = static_cast<To>(UINT64_MAX >> (64 - kBits));
  constexpr auto kLowest = static_cast<To>(~kHighest);
  if (value >= 2.0 * (uint64_t{1} << (kBits - 1))) return kHighest;
  return value > kLowest ? static_cast<To>(value) : value == value ? kLowest : 0;
}

template <class Hub, class From>
void read_block(Hub* __restrict hub, const void* __restrict from) {
  if constexpr (kIsFloat8<From>) {
    // With one more bit of exponent, E4M3 is a float16 that is 256 times too small, or else a NaN.
    constexpr bool kIsE4M3 = std::is_same_v<From, Float8E4M3>;
    Half halves[kBlock];
    for (int i = 0; i < kBlock; ++i) {
      const uint16_t bits = static_cast<const uint8_t*>(from)[i], size = bits & 0x7f;
      const uint16_t smaller = (bits & 0x80) << 8 | size << 7 | ((size + 1) & 0x80) << 7;
      halves[i].bits = kIsE4M3 ? smaller : bits << 8;
    }
    read_block<Hub, Half>(hub, halves);
    for (int i = 0; kIsE4M3 && i < kBlock; ++i) hub[i] *= 256;
  } else if constexpr (kIs16BitFloat<From>) {
    float wide[kBlock];
    convert_floats<float, From>(wide, {}, from, {}, kBlock);
    read_block<Hub, float>(hub, wide);
  } else if constexpr (std::is_same_v<From, bool>) {
    for (int i = 0; i < kBlock; ++i) hub[i] = static_cast<const uint8_t*>(from)[i] != 0;
  } else {
    for (int i = 0; i < kBlock; ++i) hub[i] = static_cast<Hub>(static_cast<const From*>(from)[i]);
  }
}

template <class To, class Hub>
void write_block(void* __restrict to, const Hub* __restrict hub) {
  if constexpr (kIsFloat8<To>) {
    for (int i = 0; i < kBlock; ++i) {
      const auto bits = bits_as<uint32_t>(round_to_odd(hub[i]));
      static_cast<uint8_t*>(to)[i] =
          std::is_same_v<To, Float8E4M3> ? e4m3_of(bits, true).bits : e5m2_of(bits, false).bits;
    }
  } else if constexpr (kIs16BitFloat<To>) {
    float wide[kBlock];
    for (int i = 0; i < kBlock; ++i) wide[i] = round_to_odd(hub[i]);
    convert_floats<To, float>(to, {}, wide, {}, kBlock);
  } else if constexpr (std::is_same_v<Hub, double> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    for (int i = 0; i < kBlock; ++i) static_cast<To*>(to)[i] = saturate<To>(hub[i]);
  } else {
    for (int i = 0; i < kBlock; ++i) static_cast<To*>(to)[i] = static_cast<To>(hub[i]);
  }
}

template <class Visit>
auto visit_any(DType dtype, Visit visit) {
  if (dtype == DType::kBool) return visit(bool{});
  if (is_float8(dtype))
    return dtype == DType::kFloat8E4M3 ? visit(Float8E4M3{}) : visit(Float8E5M2{});
  return is_float(dtype) ? visit_float(dtype, visit) : visit_integer(dtype, visit);
}

template <class Hub>
void convert_through(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t count) {
  const auto read = visit_any(from_dtype, []<class From>(From) -> void (*)(Hub*, const void*) {
    constexpr bool kIsByte = std::is_same_v<Hub, float> && std::is_same_v<From, int8_t>;
    if constexpr (kIsAnyFloat<From> == kIsAnyFloat<Hub> || kIsByte) return read_block<Hub, From>;
    return nullptr;
  });
  const auto write = visit_any(to_dtype, []<class To>(To) -> void (*)(void*, const Hub*) {
    if constexpr (kIsAnyFloat<To> || !std::is_same_v<Hub, float>) return write_block<To, Hub>;
    return nullptr;
  });
  const int64_t to_size = size_of(to_dtype), from_size = size_of(from_dtype);
  auto* next_to = static_cast<char*>(to);
  const auto* next_from = static_cast<const char*>(from);
  Hub hub[kBlock];
  for (; count >= kBlock;
       count -= kBlock, next_to += kBlock * to_size, next_from += kBlock * from_size) {
    read(hub, next_from);
    write(next_to, hub);
  }
  if (count == 0) return;
  alignas(8) char padded[kBlock * 8] = {};
  __builtin_memcpy(padded, next_from, count * from_size);
  read(hub, padded);
  write(padded, hub);
  __builtin_memcpy(next_to, padded, count * to_size);
}

}  // namespace

Converter converter(DType to, DType from) {
  const auto is_narrow = [](DType dtype) {
    return is_float8(dtype) || (is_float(dtype) && dtype != DType::kFloat64);
  };
  const bool has_byte = size_of(from) == 1 || size_of(to) == 1;
  if (has_byte && is_narrow(to) && (is_narrow(from) || from == DType::kInt8))
    return convert_through<float>;
  if (is_float8(from)) return convert_through<double>;
  if (!is_float(from))
    return from == DType::kUInt64 ? convert_through<uint64_t> : convert_through<int64_t>;
  if (!is_float(to)) return convert_through<double>;
  return visit_float(to, [from]<class To>(To) {
    return visit_float(from, []<class From>(From) -> Converter {
      if constexpr (sizeof(To) <= 4 && sizeof(From) <= 4) return convert_floats<To, From>;
      return convert_through<double>;
    });
  });
}

}  // namespace hotops::cpu::HOTOPS_ISA
