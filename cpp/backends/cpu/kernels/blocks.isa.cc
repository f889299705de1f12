#include "backends/cpu/kernels/blocks.h"

#include "backends/cpu/simd/reductions.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

using ops::BlockFormat;

template <class T>
double greatest_magnitude(const void* values, int64_t count) {
  using W = Wide<T>;
  const auto term = [=](int64_t i, auto lanes) {
    const Vec<W> value = load(static_cast<const T*>(values) + i, lanes), size = max(value, -value);
    return size < kInfinity<W> ? size : Vec<W>{};
  };
  return max_lanes(fold<W>(0, count, 0, term, [](auto a, auto b) { return max(a, b); }));
}

template <BlockFormat kFormat>
void quantize(uint8_t* __restrict block, const float* __restrict values, int64_t count) {
  constexpr int kLength = block_length(kFormat);
  for (; count > 0; count -= kLength, values += kLength, block += block_bytes(kFormat)) {
    float extreme = values[0];
    for (int i = 1; i < kLength && extreme == extreme; ++i) {
      if (!(__builtin_fabsf(values[i]) <= __builtin_fabsf(extreme))) extreme = values[i];
    }
    const float scale = scale_for(kFormat, extreme), inverse = ops::inverse_of_scale(scale);
    const Half stored = narrow<Half>(scale);
    __builtin_memcpy(block, &stored, sizeof stored);
    const auto bits = [&](int i) { return bits_for(kFormat, values[i] * inverse); };
    for (int i = 0; i < block_bytes(kFormat) - 2; ++i) {
      block[2 + i] = kFormat == BlockFormat::kQ8_0 ? bits(i) : bits(i) | bits(i + 16) << 4;
    }
  }
}

template <BlockFormat kFormat>
void dequantize(float* __restrict values, const uint8_t* __restrict block, int64_t count) {
  constexpr int kLength = block_length(kFormat);
  for (; count > 0; count -= kLength, values += kLength, block += block_bytes(kFormat)) {
    const float zero = ops::zero_point_of<kFormat>(block);
    for (int first = 0; first < kLength; first += 16) {
      const ops::Scaling scaling = ops::scaling_at<kFormat>(block, first);
      for (int i = 0; i < 16; ++i) {
        values[first + i] =
            scaling.scale * (ops::code_at<kFormat>(block, first, i) - zero) + scaling.offset;
      }
    }
  }
}

}  // namespace

MagnitudeKernel magnitude_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) { return &greatest_magnitude<T>; });
}

QuantizeKernel quantize_kernel(BlockFormat format) {
  return format == BlockFormat::kQ8_0 ? quantize<BlockFormat::kQ8_0> : quantize<BlockFormat::kQ4_0>;
}

DequantizeKernel dequantize_kernel(BlockFormat format) {
  return visit_format(format, [](auto tag) { return &dequantize<tag.value>; });
}

}  // namespace hotops::cpu::HOTOPS_ISA
