#pragma once

// Elements as raw bits, for kernels that learn their width at run time.

#include "backends/simt/device/elements.cuh"

namespace hotops::simt {

// Calls `visit` with a value of the type that moves `bytes` bytes in one access.
template <class Visit>
__device__ __forceinline__ void visit_word(int bytes, Visit visit) {
  if (bytes == 16) {
    visit(uint4{});
  } else if (bytes == 8) {
    visit(uint64_t{});
  } else if (bytes == 4) {
    visit(uint32_t{});
  } else if (bytes == 2) {
    visit(uint16_t{});
  } else {
    visit(uint8_t{});
  }
}

template <class Word>
__device__ __forceinline__ Word load_word(const char* address) {
  return *reinterpret_cast<const Word*>(address);
}

template <class Word>
__device__ __forceinline__ void store_word(char* address, Word word) {
  *reinterpret_cast<Word*>(address) = word;
}

template <class To, class From>
__device__ __forceinline__ To bits_as(const From& from) {
  static_assert(sizeof(To) <= sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// An element of up to 8 bytes, in the low bits.
__device__ __forceinline__ uint64_t load_bits(const char* address, int bytes) {
  return bytes == 4   ? load_word<uint32_t>(address)
         : bytes == 2 ? load_word<uint16_t>(address)
         : bytes == 8 ? load_word<uint64_t>(address)
                      : load_word<uint8_t>(address);
}

__device__ __forceinline__ void store_bits(char* address, int bytes, uint64_t bits) {
  if (bytes == 4) {
    store_word(address, static_cast<uint32_t>(bits));
  } else if (bytes == 2) {
    store_word(address, static_cast<uint16_t>(bits));
  } else if (bytes == 8) {
    store_word(address, bits);
  } else {
    store_word(address, static_cast<uint8_t>(bits));
  }
}

// Apart from the load, so that a thread need not wait for one element before it loads the next.
__device__ __forceinline__ float float_from_bits(uint64_t bits, DType dtype) {
  if (dtype == DType::kFloat32) return __uint_as_float(static_cast<uint32_t>(bits));
  const auto narrow = static_cast<uint16_t>(bits);
  return dtype == DType::kFloat16 ? to_float(Half{narrow}) : to_float(BFloat16{narrow});
}

}  // namespace hotops::simt
