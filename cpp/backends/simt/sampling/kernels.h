#pragma once

#include "backends/simt/kernel.h"
#include "core/dtype.h"

namespace hotops::simt {

// A probability in units of 2^-64, where the largest stands for 1. It clamps, and NaN gives 0.
constexpr uint64_t kCertain = ~uint64_t{0};
template <class Real>
constexpr uint64_t to_fraction(Real chance) {
  return chance >= 1 ? kCertain : chance > 0 ? static_cast<uint64_t>(chance * Real{0x1p64}) : 0;
}

// An argument with a value in device memory for each draw, or else one number for all. Where a real
// comes as an integer, a `top_p` is a fraction, and any other has the bits of a float32.
struct PerDraw {
  const void* data;
  int64_t stride;
  int64_t number;
  DType dtype;
};

struct Logits {
  const void* data;
  int64_t rows, row_stride, stride;
  int vocabulary;
};

constexpr int kMaxSamplingThreads = 1024;
constexpr int kMaxVocabulary = 1 << 30;
// So many threads read one span of a row together.
constexpr int kSpanThreads = 8;

// A block makes a draw. Its threads are a power of two.
struct SamplingParams {
  Logits logits;
  PerDraw top_k, top_p, seed, offset, temperature, min_p, indices;
  void* out;
  int64_t draws, out_stride;
  int span;        // whole packs, and enough for the block's spans to cover the vocabulary
  int token_bits;  // hold any token
  int digit_bits;  // the log2 of the block's threads
  DType out_dtype;
  bool is_joint, place_matters;
};
Kernel<SamplingParams> sampling_kernel(DType dtype);

// A block marks a row, with whether it holds NaN.
struct NanSearchParams {
  Logits logits;
  uint8_t* marks;
  DType dtype;
};
Kernel<NanSearchParams> nan_search_kernel();

// One block writes host values that came as its parameters. A copy from pageable memory could
// wait for the device, and a graph would read that memory again after it is gone.
struct UploadParams {
  static constexpr int kCapacity = 256;

  int64_t* to;
  int count;
  int64_t values[kCapacity];
};
Kernel<UploadParams> upload_kernel();

}  // namespace hotops::simt
