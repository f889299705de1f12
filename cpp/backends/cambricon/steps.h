#pragma once

// The primitives on CNNL. Each plan_* is given only a call that `library::takes`.

#include <bit>
#include <optional>
#include <utility>

#include "backends/cambricon/objects.h"

namespace hotops::cambricon {

using library::Call, library::Primitive, library::Tensor;
using StepPointer = std::unique_ptr<library::Step>;

// One run of a step.
struct Run {
  cnnlHandle_t handle;
  std::span<void* const> data;
  const library::Numbers& numbers;
  std::byte* scratch;
};

// `submit` owns the descriptors, and returns the status of a Run.
template <class Submit>
StepPointer step(const char* action, size_t scratch_bytes, Submit submit) {
  struct Step final : library::Step {
    Step(const char* action, size_t scratch_bytes, Submit submit)
        : action(action), scratch_bytes(scratch_bytes), submit(std::move(submit)) {}

    void run(std::span<void* const> data, const library::Numbers& numbers,
             library::Scratch& scratch, void* stream) override {
      std::byte* const memory = scratch_bytes == 0 ? nullptr : scratch.take(scratch_bytes);
      check(submit(Run{handle_on(stream), data, numbers, memory}), action);
    }

    const char* action;
    int64_t scratch_bytes;
    Submit submit;
  };
  return std::make_unique<Step>(action, scratch_bytes, std::move(submit));
}

// A number on the host, as the int32 or float that goes with tensors of a dtype.
class Scalar {
 public:
  Scalar(double value, DType dtype)
      : bits_(is_float(dtype) ? std::bit_cast<int32_t>(static_cast<float>(value))
                              : static_cast<int32_t>(value)) {}

  operator const void*() const { return &bits_; }

 private:
  int32_t bits_;
};

// Where the next part of a step's scratch begins.
inline size_t aligned(size_t bytes) { return round_up(static_cast<int64_t>(bytes), 256); }

std::optional<cnnlCastDataType_t> cast_between(DType to, DType from);

// Each of these three gives null for a primitive that is not its own.
StepPointer plan_move(const Call& call);
StepPointer plan_elementwise(const Call& call);
StepPointer plan_along_rows(const Call& call);

bool takes_product(const Call& call);
StepPointer plan_product(const Call& call);

bool takes_attention(const Call& call);
StepPointer plan_attention(const Call& call);

}  // namespace hotops::cambricon
