#pragma once

#include <bit>

#include "backends/device/conversion_on_host.h"
#include "backends/simt/launch.h"
#include "backends/simt/sampling/kernels.h"
#include "core/operand.h"
#include "core/schema.h"
#include "ops/top_k_top_p_sampling_from_logits.h"
#include "ops/views.h"

namespace hotops::simt {

// Brings the kernel an argument that is a number, a device tensor or a host tensor.
class PerDrawSource {
 public:
  // What the values are. Those on the host are checked.
  enum class Meaning { kCounter, kTopK, kTopP, kTemperature, kMinP };

  PerDrawSource(const Operand& tensor, int64_t draws, Meaning meaning)
      : meaning_(meaning),
        dtype_(tensor.dtype),
        stride_(ops::stride_from_end(tensor, -1)),
        is_on_host_(tensor.device == kHost),
        varies_(tensor.shape.count() > 1),
        uploads_(is_on_host_ && stride_ != 0 ? draws : 0) {
    if (uploads_ != 0) upload_ = {upload_kernel(), UploadParams::kCapacity};
  }

  bool varies() const { return varies_; }
  int64_t workspace_bytes() const { return uploads_ * sizeof(int64_t); }

  // It may throw, and may launch, but writes only to `workspace`, which it advances.
  PerDraw bind(const TensorOrNumber& given, std::byte*& workspace, void* stream) const {
    if (given.data == nullptr) return {nullptr, 0, encode(given.number), dtype_};
    if (!is_on_host_) return {given.data, stride_, 0, dtype_};
    if (uploads_ == 0) return {nullptr, 0, encode(read_on_host(given.data, 0)), dtype_};
    auto* const uploaded = reinterpret_cast<int64_t*>(workspace);
    workspace += workspace_bytes();
    for (int64_t begin = 0; begin < uploads_; begin += UploadParams::kCapacity) {
      const auto count = static_cast<int>(lesser(uploads_ - begin, UploadParams::kCapacity));
      UploadParams chunk{uploaded + begin, count, {}};
      for (int i = 0; i < count; ++i) chunk.values[i] = encode(read_on_host(given.data, begin + i));
      upload_(1, stream, chunk);
    }
    return {uploaded, 1, 0, DType::kInt64};
  }

 private:
  Number read_on_host(const void* data, int64_t draw) const {
    const TensorOrNumber given{static_cast<const char*>(data) + draw * stride_ * size_of(dtype_),
                               {}};
    return is_float(dtype_)
               ? Number::of_real(std::bit_cast<double>(bits_as(DType::kFloat64, given, dtype_)))
               : Number::of_integer(static_cast<int64_t>(bits_as(DType::kInt64, given, dtype_)));
  }

  int64_t encode(const Number& number) const {
    if (meaning_ == Meaning::kTopK) ops::expect_top_k(number.integer);
    if (meaning_ == Meaning::kTopK || meaning_ == Meaning::kCounter) return number.integer;
    const double real = number || meaning_ != Meaning::kTemperature ? number.real : 1;
    if (meaning_ == Meaning::kTemperature) {
      ops::expect_temperature(real);
    } else {
      ops::expect_probability(meaning_ == Meaning::kTopP ? "top_p" : "min_p", real);
    }
    return meaning_ == Meaning::kTopP ? static_cast<int64_t>(to_fraction(real))
                                      : std::bit_cast<uint32_t>(static_cast<float>(real));
  }

  Meaning meaning_;
  DType dtype_;
  int64_t stride_;
  bool is_on_host_, varies_;
  int64_t uploads_;
  Launch<UploadParams> upload_;
};

}  // namespace hotops::simt
