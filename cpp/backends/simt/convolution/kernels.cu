#include "backends/simt/convolution/kernels.h"

#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

struct Place {
  int64_t x, y, z, channel, group, image;
};

template <class Body>
__device__ __forceinline__ void for_each_place(const ConvolutionParams& p, Body body) {
  for_each_block(ceil_div(p.units, kUnitThreads), [&](int64_t block) {
    int64_t rest = block * kUnitThreads + threadIdx.x, at[5];
    if (rest >= p.units) return;
#pragma unroll
    for (int axis = 0; axis < 5; ++axis) {
      const int64_t outer = p.lengths[axis].quotient(rest);
      at[axis] = rest - outer * p.lengths[axis].value;
      rest = outer;
    }
    body(Place{at[0], at[1], at[2], at[3], at[4], rest});
  });
}

// Calls `body(is_held, input_offset, weight_offset)` for each tap, in row-major order.
template <class Body>
__device__ __forceinline__ void for_each_tap(const ops::ConvolutionPiece& piece, const Place& at,
                                             Body body) {
  const ops::ConvolutionAxis &z = piece.axes[0], &y = piece.axes[1], &x = piece.axes[2];
#pragma unroll 1
  for (int64_t i = 0; i < z.taps; ++i) {
#pragma unroll 1
    for (int64_t j = 0; j < y.taps; ++j) {
      const int64_t from_z = z.source(at.z, i), from_y = y.source(at.y, j);
      const bool has_row = z.holds(from_z) && y.holds(from_y);
      const int64_t row = from_z * z.input_step + from_y * y.input_step;
#pragma unroll 2
      for (int64_t k = 0; k < x.taps; ++k) {
        const int64_t from_x = x.source(at.x, k);
        body(has_row && x.holds(from_x), row + from_x * x.input_step,
             i * z.weight_step + j * y.weight_step + k * x.weight_step);
      }
    }
  }
}

__global__ void __launch_bounds__(kUnitThreads) convolve_directly(const ConvolutionParams p) {
  const ops::ConvolutionPiece& piece = p.piece;
  for_each_place(p, [&](const Place& at) {
    const ops::ConvolutionAxis &z = piece.axes[0], &y = piece.axes[1], &x = piece.axes[2];
    const int64_t out_channel = at.group * piece.out_channels + at.channel;
    const int64_t offset = at.image * piece.out.image + out_channel * piece.out.channel +
                           at.z * z.out_step + at.y * y.out_step + at.x * x.out_step;
    if (p.only_mends) {
      if (z.is_inner(at.z) && y.is_inner(at.y) && x.is_inner(at.x)) return;
      if (const float found = load_float(p.out, piece.dtype, offset); found == found) return;
    }
    float sum = 0;
#pragma unroll 1
    for (int64_t channel = 0; channel < piece.in_channels; ++channel) {
      const int64_t input = at.image * piece.input.image + at.group * piece.input.group +
                            channel * piece.input.channel;
      const int64_t weight = at.group * piece.weight.group + at.channel * piece.weight.out_channel +
                             channel * piece.weight.in_channel;
      float own = 0;
      for_each_tap(piece, at, [&](bool is_held, int64_t from, int64_t tap) {
        if (!is_held && piece.is_transposed) return;
        const float value = is_held ? load_float(p.input, piece.dtype, input + from) : 0;
        own = fmaf(value, load_float(p.weight, piece.dtype, weight + tap), own);
      });
      sum += own;
    }
    if (piece.has_bias) sum += load_float(p.bias, piece.dtype, out_channel * piece.bias_step);
    store_float(p.out, piece.dtype, offset, sum);
  });
}

template <class Bits>
__global__ void __launch_bounds__(kUnitThreads) gather_patches(const ConvolutionParams p) {
  const ops::ConvolutionPiece& piece = p.piece;
  for_each_place(p, [&](const Place& at) {
    const int64_t channel = at.group * piece.in_channels + at.channel;
    const int64_t line = (at.image * piece.groups * piece.in_channels + channel) * piece.taps();
    const Bits* const input = static_cast<const Bits*>(p.input) + at.image * piece.input.image +
                              channel * piece.input.channel;
    int64_t to = line * p.pitch + (at.z * p.lengths[1].value + at.y) * p.lengths[0].value + at.x;
    for_each_tap(piece, at, [&](bool is_held, int64_t from, int64_t) {
      static_cast<Bits*>(p.out)[to] = is_held ? input[from] : Bits{0};
      to += p.pitch;
    });
  });
}

}  // namespace

Kernel<ConvolutionParams> direct_convolution_kernel() { return kernel_of(convolve_directly); }

Kernel<ConvolutionParams> patch_kernel(DType dtype) {
  return size_of(dtype) == 2 ? kernel_of(gather_patches<uint16_t>)
                             : kernel_of(gather_patches<uint32_t>);
}

}  // namespace hotops::simt
