#include "backends/cpu/kernels/arithmetic.h"

#include "backends/cpu/simd/vector.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <class T, bool kAdds>
void combine(void* out, const void* input, const void* other, int64_t count, Alpha alpha) {
  using W = Wide<T>;
  constexpr bool kIsFloat = std::is_floating_point_v<W>;
  const Vec<W> factor =
      splat<W>(kIsFloat ? static_cast<W>(alpha.real) : static_cast<W>(alpha.integer));
  store_each(static_cast<T*>(out), count, [=](int64_t i, auto lanes) {
    const Vec<W> a = load(static_cast<const T*>(input) + i, lanes);
    const Vec<W> b = load(static_cast<const T*>(other) + i, lanes);
    if constexpr (kAdds && kIsFloat) {
      return fma(b, factor, a);
    } else {
      return kAdds ? a + factor * b : a * b;
    }
  });
}

// Signed integers wrap around as the unsigned ones of their width do.
template <bool kAdds>
ArithmeticKernel kernel_for(DType dtype) {
  const auto pick = []<class T>(T) { return &combine<T, kAdds>; };
  return is_float(dtype) ? visit_float(dtype, pick) : visit_width(dtype, pick);
}

}  // namespace

ArithmeticKernel add_kernel(DType dtype) { return kernel_for<true>(dtype); }
ArithmeticKernel mul_kernel(DType dtype) { return kernel_for<false>(dtype); }

}  // namespace hotops::cpu::HOTOPS_ISA
