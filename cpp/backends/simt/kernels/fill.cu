#include "backends/simt/kernels/fill.h"

#include "backends/simt/device/words.cuh"
#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

__global__ void __launch_bounds__(kUnitThreads) fill(const FillParams p) {
  constexpr int kWindow = FillParams::kWindowBytes;
  const int element = p.conversion.to.bytes;
  uint64_t bits =
      p.value == nullptr ? p.bits : p.conversion(load_bits(p.value, p.conversion.from.bytes));
  bits &= ~uint64_t{0} >> (64 - 8 * element);
  for (int width = 8 * element; width < 64; width *= 2) bits |= bits << width;
  const Pack<uint64_t> pattern{{bits, bits}};

  const int64_t units = p.runs.count * p.windows.value;
  for_each_block(blocks_for_units(units), [&](int64_t block) {
    const int64_t end = lesser((block + 1) * kUnitsPerBlock, units);
    for (int64_t unit = block * kUnitsPerBlock + threadIdx.x; unit < end; unit += kUnitThreads) {
      const int64_t run = p.windows.quotient(unit);
      char* const start = p.out + p.runs(run)[0];
      const auto skew = static_cast<int>(reinterpret_cast<uintptr_t>(start) % kWindow);
      const int64_t window = (unit - run * p.windows.value) * kWindow - skew;
      if (window >= 0 && window + kWindow <= p.run_bytes) {
        pattern.store(start + window);
        continue;
      }
      for (int64_t at = greater(window, 0); at < lesser(window + kWindow, p.run_bytes);
           at += element) {
        store_bits(start + at, element, bits);
      }
    }
  });
}

}  // namespace

Kernel<FillParams> fill_kernel() { return kernel_of(fill); }

}  // namespace hotops::simt
