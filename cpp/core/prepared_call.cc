#include "core/prepared_call.h"

#include <algorithm>

#include "core/observed_call.h"
#include "core/overlap.h"
#include "core/packed_weight.h"
#include "core/staging.h"

namespace hotops {
namespace {

class NothingToWrite final : public Plan {
  void run(const Frame&) const override {}
  bool is_long() const override { return false; }
};

// The first tensor, or the first item of a list, says where a call runs. If it may stay on the
// host and does, the next that is on a device says so.
const Operand& leading_operand(const Schema& schema, std::span<const Operand> operands) {
  if (schema.list_parameter >= 0 && operands.size() == schema.tensor_parameters.size()) {
    fail(ErrorKind::kValue, ArgumentName{schema.parameters[schema.list_parameter].name},
         " is empty, expected at least one tensor");
  }
  const Operand& first = operands[schema.leading_slot];
  if (first.device != kHost || !schema.parameter_at(schema.leading_slot).may_be_on_host)
    return first;
  for (const Operand& operand : operands) {
    if (operand && operand.device != kHost) return operand;
  }
  return first;
}

Planner find_planner(const Schema& schema, const Backend& backend, int implementation) {
  if (implementation >= 0 && implementation < kMaxImplementations) {
    if (const Planner planner = backend.planner(schema.id, implementation)) return planner;
  }
  std::string known;
  for (int index : backend.implementations(schema.id)) {
    known += join({known.empty() ? "" : " or ", index});
  }
  if (known.empty()) {
    fail(ErrorKind::kNotImplemented, "the ", backend.name(), " back end lacks this operator");
  }
  throw UnknownImplementation(
      join({"'implementation_index' is ", implementation, ", expected ", known, " on the ",
            backend.name(), " back end",
            implementation == kTorchImplementation
                ? ". PyTorch's needs 'import hotops.torch', and an operator that torch has"
                : ""}));
}

bool same_elements(const Operand& a, const Operand& b) {
  return size_of(a.dtype) == size_of(b.dtype) && a.shape == b.shape && a.strides == b.strides;
}

}  // namespace

PreparedCall::PreparedCall(const Schema& schema, const Signature& signature)
    : implementation_(static_cast<uint8_t>(signature.implementation)),
      extents_(signature.tensor_count) {
  operands_.reserve(signature.tensor_count);
  for (int slot = 0; slot < signature.tensor_count; ++slot) {
    operands_.emplace_back(schema.name_at(slot), signature.layouts[slot]);
    if (operands_[slot].is_packed() && !schema.parameter_at(slot).may_be_packed) {
      refuse_packed(operands_[slot].name);
    }
  }
  const Operand& leader = leading_operand(schema, operands_);
  device_ = leader.device;
  for (int slot = 0; slot < signature.tensor_count; ++slot) {
    Operand& operand = operands_[slot];
    if (!operand) operand.device = device_;
    if (operand.device == device_) continue;
    const bool may_be_on_host = schema.parameter_at(slot).may_be_on_host;
    if (may_be_on_host && operand.device == kHost) continue;
    fail(ErrorKind::kValue, operand.name, " is on ", operand.device, ", expected ", device_,
         " like ", leader.name, may_be_on_host && device_ != kHost ? ", or cpu" : "");
  }
  backend_ = &backend_for(device_, leader.name);
  planner_ = find_planner(schema, *backend_, signature.implementation);

  schema.check({operands_, signature.settings});
  for (int slot = 0; slot < signature.tensor_count; ++slot) {
    extents_[slot] = operands_[slot].extent;
    if (operands_[slot].empty() || !schema.writes(slot, signature.layouts)) continue;
    expect_distinct_elements(operands_[slot]);
    written_ |= 1u << slot;
  }
  make_plan(signature.settings);
}

PreparedCall::PreparedCall(const PreparedCall& other, const int64_t* settings)
    : implementation_(other.implementation_),
      written_(other.written_),
      device_(other.device_),
      extents_(other.extents_.size()),
      operands_(other.operands_),
      backend_(other.backend_),
      planner_(other.planner_) {
  std::copy_n(other.extents_.data(), extents_.size(), extents_.data());
  make_plan(settings);
}

inline void PreparedCall::make_plan(const int64_t* settings) {
  plan_ = written_ != 0 ? planner_({operands_, settings}) : std::make_unique<NothingToWrite>();
  is_long_ = plan_->is_long();
}

void PreparedCall::run_observed(const Schema& schema, const Frame& frame) const {
  if (ObservedCall* call = ObservedCall::current()) call->note_run(*this, frame);
  run_timed(Range::kKernel, [&] { run_unobserved(schema, frame); });
}

const Plan* PreparedCall::plan_without_copies(const Schema& schema, const Frame& frame) const {
  for (int slot = 0; slot < std::ssize(operands_); ++slot) {
    if (is_endangered(schema, slot, frame)) return nullptr;
  }
  return plan_.get();
}

void PreparedCall::check_stream(const void* stream) const {
  if (backend_->has_streams()) return;
  fail(ErrorKind::kValue, "'stream' is ", reinterpret_cast<intptr_t>(stream),
       ", expected None or 0 on the ", backend_->name(), " back end");
}

bool PreparedCall::needs_copy(const Schema& schema, int written, int slot,
                              const Frame& frame) const {
  if (slot == written || !extents_meet(written, slot, frame)) return false;
  const Operand &target = operands_[written], &other = operands_[slot];
  if (target.device != other.device) return false;
  const auto distance = static_cast<int64_t>(reinterpret_cast<uintptr_t>(frame.data[slot]) -
                                             reinterpret_cast<uintptr_t>(frame.data[written]));
  const uint32_t bit = slot < schema.tensor_slots() ? 1u << slot : 0;
  if ((schema.parameter_at(written).in_place & bit) != 0 && distance == 0 &&
      same_elements(target, other)) {
    return false;
  }
  const Overlap found = overlap(target, other, distance);
  if ((written_ & bit) != 0) expect_apart(target, other, found);
  return found != Overlap::kNo;
}

[[gnu::always_inline]] inline bool PreparedCall::is_endangered(const Schema& schema, int slot,
                                                               const Frame& frame) const {
  bool found = false;
  for (uint32_t rest = written_; rest != 0; rest &= rest - 1) {
    found |= needs_copy(schema, __builtin_ctz(rest), slot, frame);
  }
  return found;
}

// An input that would be overwritten is copied with its strides and alignment, so that the same
// plan runs on it. Only wide gaps are not worth copying, and closing them takes a new plan.
void PreparedCall::run_with_overlap(const Schema& schema, const Frame& frame) const {
  const int count = static_cast<int>(operands_.size());
  InlineArray<bool, 20> endangered(count);
  for (int slot = 0; slot < count; ++slot) endangered[slot] = is_endangered(schema, slot, frame);
  InlineArray<void*, 20> data(count);
  std::vector<StagedInput> copies;
  std::vector<Operand> restrided;
  for (int slot = 0; slot < count; ++slot) {
    data[slot] = frame.data[slot];
    if (!endangered[slot]) continue;
    const Operand &input = operands_[slot], staged = without_wide_gaps(input);
    copies.push_back(stage_input(*backend_, staged, input, data[slot], frame.stream));
    data[slot] = copies.back().data;
    if (staged.strides == input.strides) continue;
    if (restrided.empty()) restrided = operands_;
    restrided[slot] = staged;
  }
  const Frame moved{data.data(), frame.numbers, frame.stream, frame.settings};
  if (restrided.empty()) return plan_->run(moved);
  planner_({restrided, frame.settings})->run(moved);
}

}  // namespace hotops
