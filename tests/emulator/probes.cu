// Small kernels, most of them wrong on purpose, for the tests of the emulator itself.

#include <map>
#include <string>

#include "emulator/calls.h"
#include "emulator/device.h"
#include "emulator/ptx.h"

namespace {

namespace ptx = hotops::simt::ptx;

struct Params {
  int* data;
  int option;
};

__device__ int& own_element(const Params& p) {
  return p.data[blockIdx.x * blockDim.x + threadIdx.x];
}

__global__ void __launch_bounds__(256) append_digit(Params p) {
  own_element(p) = own_element(p) * 10 + p.option;
}

__global__ void write_at(Params p) { p.data[p.option] = 1; }

__global__ void write_vector_at(Params p) {
  *reinterpret_cast<int4*>(p.data + p.option) = make_int4(1, 2, 3, 4);
}

__global__ void read_fresh_shared(Params p) {
  __shared__ int fixed;
  int& word = p.option < 0 ? fixed : static_cast<int*>(emulator::dynamic_shared())[p.option];
  own_element(p) = word;
  word = 5;
}

// The option is the barrier: 0 for none, 1 for the warp's and 2 for the block's.
__global__ void broadcast_from_thread_0(Params p) {
  __shared__ int value;
  if (threadIdx.x == 0) value = 7;
  if (p.option == 1) __syncwarp();
  if (p.option == 2) __syncthreads();
  own_element(p) = value;
}

__global__ void diverge(Params p) {
  if (threadIdx.x != 3) __syncthreads();
  if (threadIdx.x == 3 && p.option == 1) __syncthreads();
  if (threadIdx.x == 3 && p.option == 2) __syncwarp();
}

#ifdef EMULATED_MASK
// The option is the number of lanes that the mask leaves out.
__global__ void sum_over_warp(Params p) {
  for (int flip = emulator::kWarpSize / 2; flip > 0; flip /= 2) {
    own_element(p) +=
        __shfl_xor_sync(~static_cast<EMULATED_MASK>(0) >> p.option, own_element(p), flip);
  }
}
#endif

// Of two groups, it reads both once `option` may still be pending. The second is half zeros.
__global__ void copy_two_groups(Params p) {
  __shared__ __align__(16) int staged[8];
  for (int group = 0; group < 2; ++group) {
    ptx::cp_async_16(staged + 4 * group, p.data + 4 * group, 16 >> group);
    ptx::cp_async_commit();
  }
  if (p.option == 0) ptx::cp_async_wait<0>();
  if (p.option == 1) ptx::cp_async_wait<1>();
  for (int i = 0; i < 8; ++i) p.data[i] = staged[i];
}

// Data holds a[16][16] and b[16][16] in 16 bits, and gets a @ b[:, :8] or, with bit 0 of the
// option, a @ b[:8].T as float[16][8]. Bit 1 means bfloat16, and bit 2 rows that share banks.
__global__ void multiply_tiles(Params p) {
  __shared__ __align__(16) uint32_t tiles[32][12];
  const unsigned lane = threadIdx.x;
  for (int i = 0; i < 8; ++i) tiles[lane][i] = p.data[8 * lane + i];
  __syncwarp();
  uint32_t a[4], b[4];
  ptx::ldmatrix_x4(a, &tiles[lane % 16 * (p.option & 4 ? 2 : 1)][lane / 16 * 4]);
  if (p.option & 1) {
    ptx::ldmatrix_x4(b, &tiles[16 + lane % 8][lane / 8 % 2 * 4]);
  } else {
    ptx::ldmatrix_x4_trans(b, &tiles[16 + lane % 16][0]);
  }
  float d[4] = {};
  if (p.option & 2) {
    ptx::mma_m16n8k16_bf16(d, a, {b[0], b[1]});
  } else {
    ptx::mma_m16n8k16_f16(d, a, {b[0], b[1]});
  }
  for (int i = 0; i < 4; ++i) p.data[i / 2 * 64 + 2 * lane + i % 2] = __float_as_int(d[i]);
}

const std::map<std::string, void (*)(Params)> kernels = {
    {"append_digit", append_digit},
    {"write_at", write_at},
    {"write_vector_at", write_vector_at},
    {"read_fresh_shared", read_fresh_shared},
    {"broadcast_from_thread_0", broadcast_from_thread_0},
    {"diverge", diverge},
#ifdef EMULATED_MASK
    {"sum_over_warp", sum_over_warp},
#endif
    {"copy_two_groups", copy_two_groups},
    {"multiply_tiles", multiply_tiles},
};

}  // namespace

extern "C" [[gnu::visibility("default")]] emulator::Status emulator_probe(
    const char* name, unsigned blocks, unsigned threads, size_t shared_bytes, void* stream,
    int* data, int option) {
  emulator::launch(kernels.at(name), blocks, threads, shared_bytes, stream, Params{data, option});
  return emulator::take_last_error();
}
