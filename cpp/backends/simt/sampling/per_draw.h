#pragma once

#include "backends/simt/launch.h"
#include "backends/simt/sampling/kernels.h"
#include "core/operand.h"
#include "core/schema.h"

namespace hotops::simt {

// Brings the kernel an argument that is a number, a device tensor or a host tensor.
class PerDrawSource {
 public:
  // What the values are. Those on the host are checked.
  enum class Meaning { kCounter, kTopK, kTopP, kTemperature, kMinP };

  PerDrawSource(const Operand& tensor, int64_t draws, Meaning meaning);

  bool varies() const { return varies_; }
  int64_t workspace_bytes() const { return uploads_ * sizeof(int64_t); }

  // It may throw, and may launch, but writes only to `workspace`, which it advances.
  PerDraw bind(const TensorOrNumber& given, std::byte*& workspace, void* stream) const;

 private:
  Number read_on_host(const void* data, int64_t draw) const;
  int64_t encode(const Number& number) const;

  Meaning meaning_;
  DType dtype_;
  int64_t stride_;
  bool is_on_host_, varies_;
  int64_t uploads_;
  Launch<UploadParams> upload_;
};

}  // namespace hotops::simt
