#include "backends/cpu/convolution/kernels.h"

#include "backends/cpu/simd/vector.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <int kFirst>
struct EverySecond {
  static constexpr int of(int lane, int) { return kFirst + 2 * lane; }
};

HOTOPS_INLINE void prefetch(const void* address, int64_t bytes_on) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + bytes_on));
}

template <class T>
void copy_box(void* to_box, const void* from_box, BoxAxis outer, BoxAxis middle, BoxAxis inner) {
  constexpr int kStep = kLanes<T>;
  const auto each_run = [&](auto copy) HOTOPS_INLINE_LAMBDA {
    for (int64_t i = 0; i < outer.length; ++i) {
      for (int64_t j = 0; j < middle.length; ++j) {
        copy(static_cast<T*>(to_box) + i * outer.to_step + j * middle.to_step,
             static_cast<const T*>(from_box) + i * outer.from_step + j * middle.from_step);
      }
    }
  };
  // A run's last vector overlaps the one before it, so that nothing outside the run is touched.
  const int64_t last = inner.length - kStep;
  // The runs are too short for the hardware's own prefetcher.
  const int64_t ahead = 2 * outer.from_step * sizeof(T);
  if (inner.to_step == 1 && inner.from_step == 1 && last >= 0) {
    each_run([=](T* to, const T* from) {
      for (int64_t i = 0; i < last; i += kStep) {
        prefetch(from + i, ahead);
        store(to + i, load(from + i));
      }
      store(to + last, load(from + last));
    });
  } else if (inner.to_step == 1 && inner.from_step == 2 && last > 0) {
    each_run([=](T* to, const T* from) {
      for (int64_t i = 0; i < last; i += kStep) {
        prefetch(from + 2 * i, ahead);
        store(to + i, shuffle<EverySecond<0>>(load(from + 2 * i), load(from + 2 * i + kStep)));
      }
      from += 2 * last - 1;
      store(to + last, shuffle<EverySecond<1>>(load(from), load(from + kStep)));
    });
  } else {
    each_run([=](T* to, const T* from) {
      for (int64_t i = 0; i < inner.length; ++i) {
        __builtin_memcpy(to + i * inner.to_step, from + i * inner.from_step, sizeof(T));
      }
    });
  }
}

// So many independent sums keep the multipliers busy.
constexpr int kSums = 8;

// Sum `i` reads at `input(i)` and goes to `out(i)`.
HOTOPS_INLINE void sum_vectors(const Windows& windows, auto out, auto input, auto lanes) {
  F32 sums[kSums];
#pragma GCC unroll 8
  for (int i = 0; i < kSums; ++i) sums[i] = splat(windows.bias);
  for (int64_t tap = 0; tap < windows.taps; ++tap) {
    const int64_t offset = windows.offsets[tap];
    const F32 weight = splat(windows.weights[tap]);
#pragma GCC unroll 8
    for (int i = 0; i < kSums; ++i) sums[i] = fma(load(input(i) + offset), weight, sums[i]);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kSums; ++i) store(out(i), sums[i], lanes);
}

}  // namespace

BoxCopier box_copier(DType dtype) {
  const int size = size_of(dtype);
  return size == 2 ? copy_box<uint16_t> : size == 4 ? copy_box<uint32_t> : copy_box<uint64_t>;
}

void sum_windows(const Windows& given) {
  constexpr int kStep = kLanes<float>;
  const Windows windows = given;
  const int64_t count = windows.count;
  // The vectors at the ends of rows wait here until there are enough of them.
  float* outs[kSums];
  const float* inputs[kSums];
  int waiting = 0;
  const auto sum_waiting = [&]() __attribute__((noinline)) {
    const auto out = [&](int i) { return outs[i]; };
    const auto input = [&](int i) { return inputs[i]; };
    count < kStep ? sum_vectors(windows, out, input, static_cast<int>(count))
                  : sum_vectors(windows, out, input, AllLanes{});
  };
  for (int64_t row = 0; row < windows.rows; ++row) {
    float* const out = windows.out + row * windows.out_step;
    const float* const input = windows.input + row * windows.input_step;
    int64_t first = 0;
    for (; first + kSums * kStep <= count; first += kSums * kStep) {
      sum_vectors(
          windows, [=](int i) { return out + first + i * kStep; },
          [=](int i) { return input + first + i * kStep; }, AllLanes{});
    }
    for (; first < count; first += kStep) {
      const int64_t place = greater(0, lesser(first, count - kStep));
      outs[waiting] = out + place;
      inputs[waiting] = input + place;
      waiting = (waiting + 1) % kSums;
      if (waiting == 0) sum_waiting();
    }
  }
  if (waiting == 0) return;
  for (int i = waiting; i < kSums; ++i) {
    outs[i] = outs[0];
    inputs[i] = inputs[0];
  }
  sum_waiting();
}

const char* depthwise_name() { return HOTOPS_KERNEL_NAME("depthwise"); }

}  // namespace hotops::cpu::HOTOPS_ISA
