#include "backends/simt/quantized/conversion_kernels.h"

#include "backends/simt/device/reduce.cuh"
#include "backends/simt/layout/units.cuh"
#include "backends/simt/quantized/pieces.cuh"

namespace hotops::simt::quantized {
namespace {

// The first of a block's values of the greatest magnitude. NaN is greatest.
struct Extreme {
  struct Combine {
    __device__ Extreme operator()(Extreme a, Extreme b) const {
      const uint32_t left = a.bits << 1, right = b.bits << 1;
      return left > right || (left == right && a.index < b.index) ? a : b;
    }
  };

  uint32_t bits;
  int index;
};

__global__ void __launch_bounds__(kConversionThreads) pack_blocks(const ConversionParams p) {
  constexpr int kHalf = 16, kRun = kHalf / kPackers, kBlocks = kConversionThreads / kPackers;
  const int lane = threadIdx.x % kPackers;
  // A thread has a run of each half of a block, since in q4_0 the halves share their bytes.
  const auto index_of = [&](int i) { return i / kRun * kHalf + lane * kRun + i % kRun; };
  for_each_block(ceil_div(p.places.count, kBlocks), [&](int64_t group) {
    const int64_t block = group * kBlocks + threadIdx.x / kPackers;
    const Offsets<2> at = p.places(lesser(block, p.places.count - 1));
    uint64_t loaded[2 * kRun];
#pragma unroll
    for (int i = 0; i < 2 * kRun; ++i) {
      loaded[i] = load_bits(p.values + at[1] + index_of(i) * p.value_stride,
                            p.dtype == DType::kFloat32 ? 4 : 2);
    }
    float values[2 * kRun];
    Extreme extreme{0, 2 * kHalf};
#pragma unroll
    for (int i = 0; i < 2 * kRun; ++i) {
      values[i] = float_from_bits(loaded[i], p.dtype);
      extreme = Extreme::Combine{}(extreme, {__float_as_uint(values[i]), index_of(i)});
    }
    extreme = reduce<kConversionThreads>(extreme, kPackers, Extreme::Combine{});
    if (block >= p.places.count) return;

    const float scale = ops::scale_for(p.format, __uint_as_float(extreme.bits));
    const float inverse = ops::inverse_of_scale(scale);
    const auto code_of = [&](int i) {
      return ops::bits_for(p.format, __fmul_rn(values[i], inverse));  // which is never fused
    };
    const auto store = [&](int place, uint32_t byte) {
      store_word(p.blocks + at[0] + place * p.byte_stride, static_cast<uint8_t>(byte));
    };
    if (lane < 2) store(lane, from_float<Half>(scale).bits >> 8 * lane);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const uint32_t low = code_of(i), high = code_of(kRun + i);
      store(2 + index_of(i), p.format == BlockFormat::kQ4_0 ? low | high << 4 : low);
      if (p.format == BlockFormat::kQ8_0) store(2 + index_of(kRun + i), high);
    }
  });
}

__device__ __forceinline__ void store_values(const ConversionParams& p, char* to,
                                             const Octet& octet) {
  if (!p.has_packs) {
#pragma unroll
    for (int i = 0; i < kOctet; ++i)
      store_float(to + i * p.value_stride, p.dtype, 0, octet.items[i]);
  } else if (p.dtype == DType::kFloat32) {
    store_octet(reinterpret_cast<float*>(to), octet);
  } else if (p.dtype == DType::kFloat16) {
    store_octet(reinterpret_cast<Half*>(to), octet);
  } else {
    store_octet(reinterpret_cast<BFloat16*>(to), octet);
  }
}

__global__ void __launch_bounds__(kConversionThreads) unpack_blocks(const ConversionParams p) {
  const int pieces = p.pieces, gap = p.gap, shift = __ffs(pieces) - 1;
  for_each_block(ceil_div(p.places.count * pieces, kConversionThreads), [&](int64_t group) {
    const int64_t index = group * kConversionThreads + threadIdx.x, block = index >> shift;
    if (block >= p.places.count) return;
    const Offsets<2> at = p.places(block);
    // Were it the same in each turn, nvcc would hold every format's offsets in registers.
    const int piece = index & (pieces - 1);
    const PieceValues values = unpack_piece(p.blocks + at[0], p.format, piece);
#pragma unroll
    for (int octet = 0; octet < 2; ++octet) {
      const int first = start_of(piece, gap) + octet * gap;
      store_values(p, p.values + at[1] + first * p.value_stride, values.octets[octet]);
    }
  });
}

}  // namespace

Kernel<ConversionParams> quantize_kernel() { return kernel_of(pack_blocks); }
Kernel<ConversionParams> dequantize_kernel() { return kernel_of(unpack_blocks); }

}  // namespace hotops::simt::quantized
