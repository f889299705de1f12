#pragma once

// The instructions that tensor-core kernels need, from sm_80 on.

#include "backends/simt/device/elements.cuh"

#ifdef HOTOPS_EMULATED
#include <emulator/ptx.h>
#endif

namespace hotops::simt::ptx {

#ifdef HOTOPS_EMULATED

inline bool can_run_on(int generation) { return generation >= 8; }

inline unsigned unhoisted_thread() { return threadIdx.x; }

inline float exp2_flushed(float x) { return x < -126 ? 0 : exp2f(x); }

template <class T>
uint32_t round_pair(float low, float high) {
  return from_float<T>(low).bits | uint32_t{from_float<T>(high).bits} << 16;
}

#else

// These two are templates so that only the files that ask get the kernel.
template <class>
__global__ void stand_for_all_kernels() {}

// A newer card can be left with the code for sm_75, which lacks them. The driver chooses.
template <class Unused = void>
bool can_run_on(int generation) {
  cudaFuncAttributes chosen;
  return generation >= 8 &&
         cudaFuncGetAttributes(&chosen, stand_for_all_kernels<Unused>) == cudaSuccess &&
         chosen.ptxVersion >= 80;
}

// threadIdx.x, read anew. What follows from it is then computed where it is used, and is not moved
// out of a loop to take up registers.
__device__ __forceinline__ unsigned unhoisted_thread() {
  unsigned thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
}

// 2^x to two units in the last place, and 0 in place of a subnormal result.
__device__ __forceinline__ float exp2_flushed(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

template <class T>
__device__ __forceinline__ uint32_t round_pair(float low, float high) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

// The float16 pair of two E4M3, from sm_89 on.
__device__ __forceinline__ uint32_t widen_e4m3_pair(uint16_t bytes) {
  uint32_t pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(bytes));
  return pair;
}

// d += a * b, by a whole warp.
#define HOTOPS_DEFINE_MMA(type)                                                              \
  __device__ __forceinline__ void mma_m16n8k16_##type(float (&d)[4], const uint32_t (&a)[4], \
                                                      const uint32_t (&b)[2]) {              \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #type "." #type                    \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"      \
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                            \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));        \
  }
HOTOPS_DEFINE_MMA(f16)
HOTOPS_DEFINE_MMA(bf16)
#undef HOTOPS_DEFINE_MMA

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Four 8 x 8 matrices. Lane i names row i % 8 of matrix i / 8.
__device__ __forceinline__ void ldmatrix_x4(uint32_t (&r)[4], const void* shared_row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(shared_address(shared_row))
               : "memory");
}

__device__ __forceinline__ void ldmatrix_x4_trans(uint32_t (&r)[4], const void* shared_row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(shared_address(shared_row))
               : "memory");
}

// Starts to copy `source_bytes`, and to fill the rest of the 16 with zeros.
__device__ __forceinline__ void cp_async_16(void* shared, const void* global, int source_bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(shared)), "l"(global), "r"(source_bytes)
               : "memory");
}

__device__ __forceinline__ void cp_async_commit() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Until at most N of this thread's committed groups are pending.
template <int N>
__device__ __forceinline__ void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(N) : "memory");
}

#endif

template <class T>
__device__ __forceinline__ void mma(float (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  if constexpr (std::is_same_v<T, Half>) {
    mma_m16n8k16_f16(d, a, b);
  } else {
    mma_m16n8k16_bf16(d, a, b);
  }
}

}  // namespace hotops::simt::ptx
