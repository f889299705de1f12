#pragma once

#include <optional>

#include "backends/ascend/arguments.h"
#include "backends/library/composition.h"
#include "ops/attention.h"

namespace hotops::ascend {

// aclnnFusedInferAttentionScoreV3. It takes lengths on the host, so a run waits for its stream.
class FusedAttention {
 public:
  // None unless the layouts and options are within its limits.
  static std::optional<FusedAttention> plan(const ops::Attention& attention);

  // False, with nothing written, unless this call's lengths and blocks are too.
  bool run(const ops::AttentionArguments& arguments, void* stream) const;

  const ops::Attention& attention() const { return attention_; }

 private:
  enum class Form : uint8_t {
    kDecode,  // one query for each sequence, and a cache
    kRagged,  // the tokens of all sequences on one axis
  };

  FusedAttention(const ops::Attention& attention, Form form, const Shape& key_shape)
      : attention_(attention), form_(form), key_shape_(key_shape) {}

  void launch(const ops::AttentionArguments& arguments, const Integers& query_ends,
              const Integers& key_lengths, void* stream) const;

  ops::Attention attention_;
  Form form_;
  Shape key_shape_;
};

// The fused call where it can be, and else the composed plan.
template <class Op>
class FusedAttentionPlan final : public Plan {
 public:
  static std::unique_ptr<Plan> make(const PlanRequest& request) {
    std::unique_ptr<Plan> composed = device::backend().planner(Op::schema.id, 1)(request);
    const auto fused = FusedAttention::plan(attention_of(Op::spec_of(request)));
    if (!fused) return composed;
    return std::make_unique<FusedAttentionPlan>(device::device_of(request, false), *fused,
                                                std::move(composed));
  }

  FusedAttentionPlan(int device, const FusedAttention& fused, std::unique_ptr<Plan> composed)
      : device_(device), fused_(fused), composed_(std::move(composed)) {}

  void run(const Frame& frame) const override {
    const device::DeviceScope scope(device_);
    const typename Op::Args args = Op::args_of(frame);
    if (!fused_.run(arguments_of(args, fused_.attention()), args.stream)) composed_->run(frame);
  }

  bool is_long() const override { return true; }

 private:
  int device_;
  FusedAttention fused_;
  std::unique_ptr<Plan> composed_;
};

}  // namespace hotops::ascend
