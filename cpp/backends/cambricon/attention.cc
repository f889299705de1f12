#include <cnnl_extra.h>

#include "backends/cambricon/steps.h"

namespace hotops::cambricon {
namespace {

enum { kOut, kQuery, kKey, kValue, kQueryStarts, kKeyStarts };

class AttentionStep final : public library::Step {
 public:
  explicit AttentionStep(const Call& call)
      : numbers_(call.numbers),
        queries_(call.tensors[kQuery]),
        keys_(call.tensors[kKey]),
        starts_(call.tensors[kQueryStarts]),
        sums_(DType::kFloat32, {call.tensors[kQuery].shape[1], call.tensors[kQuery].shape[0]}),
        sums_bytes_(call.tensors[kQuery].shape.first(2).count() * sizeof(float)) {
    const bool is_causal = numbers_[1] != 0;
    const auto length = [&](int tensor) {
      return static_cast<int>(call.tensors[tensor].shape[0] /
                              (call.tensors[kQueryStarts].shape[0] - 1));
    };
    // torch_mlu never leaves just one side open.
    const int left = is_causal ? greater(length(kQuery), length(kKey)) : -1;
    check(cnnlSetFlashAttentionSlidingWindowSize(how_, left, is_causal ? 0 : -1, 1));
    check(cnnlSetFlashAttentionDescriptor_v2(
        how_, CNNL_DTYPE_FLOAT, CNNL_COMPUTATION_HIGH_PRECISION,
        is_causal ? CNNL_ATTN_MASK_CAUSAL_TOP_LEFT : CNNL_ATTN_MASK_NONE,
        CNNL_ATTN_TENSOR_LAYOUT_PACKED, /*is_packed=*/true, /*zeroes_out=*/false,
        /*returns_softmax=*/false, length(kQuery), length(kKey), /*dropout=*/0,
        static_cast<float>(numbers_[0])));
    bytes_ = workspace_bytes(cnnlGetFlashAttentionForwardWorkspaceSize_v2, how_, queries_, keys_,
                             keys_, starts_, starts_, nullptr, nullptr, nullptr, sums_);
  }

  // The descriptor holds the scale.
  bool accepts(const library::Numbers& numbers) const override { return numbers == numbers_; }

  void run(std::span<void* const> data, const library::Numbers&, library::Scratch& scratch,
           void* stream) override {
    std::byte* const memory = scratch.take(aligned(bytes_) + sums_bytes_);
    check(cnnlFlashAttentionForward_v2(
              handle_on(stream), how_, queries_, data[kQuery], keys_, data[kKey], keys_,
              data[kValue], starts_, data[kQueryStarts], starts_, data[kKeyStarts], nullptr,
              nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, memory, bytes_, nullptr,
              nullptr, sums_, memory + aligned(bytes_), queries_, data[kOut]),
          "attend");
  }

 private:
  library::Numbers numbers_;
  HOTOPS_CNNL_OWNED(FlashAttentionDescriptor) how_;
  Descriptor queries_, keys_, starts_, sums_;
  size_t sums_bytes_, bytes_;
};

}  // namespace

bool takes_attention(const Call& call) {
  return is_16_bit_float(call.tensors[kQuery].dtype) &&
         greater(call.tensors[kQuery].shape[0], call.tensors[kKey].shape[0]) <= INT32_MAX;
}

StepPointer plan_attention(const Call& call) { return std::make_unique<AttentionStep>(call); }

}  // namespace hotops::cambricon
