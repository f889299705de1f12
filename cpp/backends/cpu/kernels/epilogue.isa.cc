#include "backends/cpu/kernels/epilogue.h"

#include "backends/cpu/kernels/functions.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

using ops::Gate;

template <class W, Gate kGate>
void finish_row(void* out, const void* sums, const void* residual, int64_t count) {
  store_each(static_cast<W*>(out), count, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    Vec<W> x = load(static_cast<const W*>(sums) + i, lanes);
    if constexpr (kGate == Gate::kSilu) x = functions::silu(x);
    if constexpr (kGate == Gate::kGelu) x = functions::gelu(x);
    if constexpr (kGate == Gate::kGeluTanh) x = functions::gelu_tanh(x);
    if constexpr (kGate != Gate::kNone) x *= load(static_cast<const W*>(sums) + count + i, lanes);
    if (residual != nullptr) x += load(static_cast<const W*>(residual) + i, lanes);
    return x;
  });
}

template <class W>
EpilogueKernel kernel_for(Gate gate) {
  constexpr EpilogueKernel kByGate[] = {finish_row<W, Gate::kNone>, finish_row<W, Gate::kSilu>,
                                        finish_row<W, Gate::kGelu>, finish_row<W, Gate::kGeluTanh>};
  return kByGate[static_cast<int>(gate)];
}

}  // namespace

EpilogueKernel epilogue_kernel(Gate gate, DType dtype) {
  return dtype == DType::kFloat64 ? kernel_for<double>(gate) : kernel_for<float>(gate);
}

}  // namespace hotops::cpu::HOTOPS_ISA
