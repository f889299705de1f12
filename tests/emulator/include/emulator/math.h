#pragma once

#include <math.h>

#include <type_traits>

#include "emulator/bit_cast.h"

// The fast functions keep the shortcuts that cost them range or accuracy on a device.
namespace emulator {

inline float fast_exp(float x) { return exp2f(x * 1.44269504f); }
inline float fast_log(float x) { return log2f(x) * 0.693147181f; }
inline float inverse_root(float x) { return 1.0f / sqrtf(x); }

}  // namespace emulator

// The C library declares these names.
#define __expf ::emulator::fast_exp
#define __logf ::emulator::fast_log
#define __log2f ::log2f
#define rsqrtf ::emulator::inverse_root

inline float __fdividef(float x, float y) { return x * (fabsf(y) > 0x1p126f ? 0 / y : 1 / y); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fadd_rn(float x, float y) { return x + y; }
inline float __fsub_rn(float x, float y) { return x - y; }
inline float __fmul_rn(float x, float y) { return x * y; }
inline float __fdiv_rn(float x, float y) { return x / y; }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }

inline unsigned __float_as_uint(float x) { return emulator::bit_cast<unsigned>(x); }
inline int __float_as_int(float x) { return emulator::bit_cast<int>(x); }
inline float __uint_as_float(unsigned x) { return emulator::bit_cast<float>(x); }
inline float __int_as_float(int x) { return emulator::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return emulator::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return emulator::bit_cast<double>(x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __umulhi(unsigned x, unsigned y) { return (1ull * x * y) >> 32; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return (static_cast<unsigned __int128>(x) * y) >> 64;
}

template <class T>
std::enable_if_t<std::is_integral_v<T>, T> min(T x, T y) {
  return y < x ? y : x;
}

template <class T>
std::enable_if_t<std::is_integral_v<T>, T> max(T x, T y) {
  return y > x ? y : x;
}
