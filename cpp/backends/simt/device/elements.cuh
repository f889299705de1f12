#pragma once

// Kernels compute in float32, so of a vendor's 16-bit types they need only the conversions.

#include <type_traits>

#include "backends/simt/device/dialect.cuh"
#include "core/dtype.h"

namespace hotops::simt {

__device__ inline float to_float(float value) { return value; }
__device__ inline float to_float(Half value) { return __half2float(__ushort_as_half(value.bits)); }
__device__ inline float to_float(BFloat16 value) {
  return __uint_as_float(uint32_t{value.bits} << 16);
}

// Rounds to nearest even.
template <class T>
__device__ inline T from_float(float value) {
  if constexpr (std::is_same_v<T, Half>) {
    return {__half_as_ushort(__float2half_rn(value))};
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return {round_to_bfloat16(value)};
  } else {
    return value;
  }
}

// The next four take the dtype at run time, for tensors that are off a kernel's hot path.

__device__ inline float load_float(const void* data, DType dtype, int64_t index) {
  if (dtype == DType::kFloat32) return static_cast<const float*>(data)[index];
  const uint16_t bits = static_cast<const uint16_t*>(data)[index];
  return dtype == DType::kFloat16 ? to_float(Half{bits}) : to_float(BFloat16{bits});
}

__device__ inline void store_float(void* data, DType dtype, int64_t index, float value) {
  if (dtype == DType::kFloat32) {
    static_cast<float*>(data)[index] = value;
  } else {
    static_cast<uint16_t*>(data)[index] =
        dtype == DType::kFloat16 ? from_float<Half>(value).bits : from_float<BFloat16>(value).bits;
  }
}

__device__ inline int64_t load_index(const void* data, DType dtype, int64_t index) {
  return dtype == DType::kInt32 ? static_cast<const int32_t*>(data)[index]
                                : static_cast<const int64_t*>(data)[index];
}

__device__ inline void store_index(void* data, DType dtype, int64_t index, int64_t value) {
  if (dtype == DType::kInt32) {
    static_cast<int32_t*>(data)[index] = static_cast<int32_t>(value);
  } else {
    static_cast<int64_t*>(data)[index] = value;
  }
}

// Elements that move as one access of up to 16 bytes, at an address aligned to their whole size.
template <class T, int kCount = 16 / sizeof(T)>
struct alignas(sizeof(T) * kCount) Pack {
  using Word = std::conditional_t<
      sizeof(T) * kCount == 16, uint4,
      std::conditional_t<sizeof(T) * kCount == 8, uint2,
                         std::conditional_t<sizeof(T) * kCount == 4, uint32_t, T[kCount]>>>;
  // A compiler splits the copy of an array of small elements, but not that of a vector type.
  struct Access {
    Word word;
  };

  __device__ static Pack load(const void* address) {
    const Access access = *static_cast<const Access*>(address);
    Pack pack;
    __builtin_memcpy(&pack, &access, sizeof pack);
    return pack;
  }

  __device__ void store(void* address) const {
    Access access;
    __builtin_memcpy(&access, this, sizeof access);
    *static_cast<Access*>(address) = access;
  }

  T items[kCount];
};

// Calls `visit` with a value of the element type. `dtype` is a float of 16 or 32 bits.
template <class Visit>
auto visit_device_float(DType dtype, Visit visit) {
  return dtype == DType::kFloat16    ? visit(Half{})
         : dtype == DType::kBFloat16 ? visit(BFloat16{})
                                     : visit(float{});
}

}  // namespace hotops::simt
