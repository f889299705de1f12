#pragma once

#include <cstdint>

#include "emulator/threads.h"

// The PTX instructions of NVIDIA's tensor-core kernels. All 32 lanes must execute an mma or an
// ldmatrix together.
namespace emulator {

void wait_for_copies(int pending_groups);

}  // namespace emulator

namespace hotops::simt::ptx {

// mma.sync.aligned.m16n8k16.row.col.f32: d += a * b.
void mma_m16n8k16_f16(float (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2],
                      emulator::Site site = emulator::Site::here());
void mma_m16n8k16_bf16(float (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2],
                       emulator::Site site = emulator::Site::here());

// ldmatrix.sync.aligned.m8n8.x4.shared.b16
void ldmatrix_x4(uint32_t (&r)[4], const void* shared_row,
                 emulator::Site site = emulator::Site::here());
void ldmatrix_x4_trans(uint32_t (&r)[4], const void* shared_row,
                       emulator::Site site = emulator::Site::here());

// cp.async.cg.shared.global. The destination is poison until this thread waits for the group.
void cp_async_16(void* shared, const void* global, int source_bytes);
void cp_async_commit();

template <int N>
void cp_async_wait() {
  emulator::wait_for_copies(N);
}

}  // namespace hotops::simt::ptx
