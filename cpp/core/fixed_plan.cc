#include "core/fixed_plan.h"

#include <algorithm>

#include "core/attributes.h"

namespace hotops {
namespace {

constexpr size_t kMaxVariants = 8;
constexpr const char* kAsPlanned = " as when the plan was built";

void expect_same_layout(const Operand& given, const Operand& planned) {
  const auto differs = [&](ErrorKind kind, const char* what, auto found, auto expected) {
    fail(kind, given.name, what, found, ", expected ", expected, kAsPlanned);
  };
  if (!given != !planned) {
    differs(ErrorKind::kValue, " is ", given ? "a tensor" : "no tensor",
            planned ? "a tensor" : "no tensor");
  }
  if (!given) return;
  if (given.is_packed() != planned.is_packed()) {
    differs(ErrorKind::kType, " is ", given.is_packed() ? "a packed weight" : "a tensor",
            planned.is_packed() ? "a packed weight" : "a tensor");
  }
  if (given.dtype != planned.dtype) {
    differs(ErrorKind::kType, " has dtype ", given.dtype, planned.dtype);
  }
  if (given.device != planned.device) {
    differs(ErrorKind::kValue, " is on ", given.device, planned.device);
  }
  if (given.shape != planned.shape) {
    differs(ErrorKind::kValue, " has shape ", given.shape, planned.shape);
  }
  if (given.strides != planned.strides) {
    differs(ErrorKind::kValue, " has strides ", given.strides, planned.strides);
  }
}

}  // namespace

FixedPlan::FixedPlan(const Schema& schema, const Signature& signature)
    : schema_(schema),
      implementation_(signature.implementation),
      settings_(signature.settings, signature.settings + signature.setting_count),
      original_(schema, signature) {}

void FixedPlan::expect_same_attributes(const Signature& signature) const {
  if (signature.implementation != implementation_) {
    fail(ErrorKind::kValue, "'implementation_index' is ", signature.implementation, ", expected ",
         implementation_, kAsPlanned);
  }
  for (const Parameter& parameter : schema_.parameters) {
    if (parameter.setting < 0) continue;
    const int64_t* given = signature.settings + parameter.setting;
    if (!std::equal(given, given + setting_words(parameter), settings() + parameter.setting)) {
      fail(ErrorKind::kValue, ArgumentName{parameter.name}, " is ",
           describe_setting(parameter, signature.settings), ", expected ",
           describe_setting(parameter, settings()), kAsPlanned);
    }
  }
}

std::shared_ptr<const FixedPlan::Variant> FixedPlan::variant_for(const Signature& signature) {
  for (const auto& variant : variants_) {
    if (variant->key.matches(signature)) return variant;
  }
  expect_same_attributes(signature);
  const std::span<const Operand> planned = original_.prepared.operands();
  if (signature.tensor_count != std::ssize(planned)) {
    fail(ErrorKind::kValue, ArgumentName{schema_.parameters[schema_.list_parameter].name}, " has ",
         signature.tensor_count - schema_.tensor_slots(), " items, expected ",
         planned.size() - schema_.tensor_slots(), kAsPlanned);
  }
  for (int slot = 0; slot < signature.tensor_count; ++slot) {
    const Layout& layout = signature.layouts[slot];
    if (layout.present() || schema_.parameter_at(slot).role != Role::kOutput) {
      expect_same_layout(Operand(schema_.name_at(slot), layout), planned[slot]);
    }
  }
  // An output that is left out is row-major whatever was planned, but must hold the same values.
  auto variant = std::make_shared<const Variant>(schema_, signature);
  for (int slot = 0; slot < signature.tensor_count; ++slot) {
    Operand made = variant->prepared.operands()[slot];
    made.strides = planned[slot].strides;
    expect_same_layout(made, planned[slot]);
  }
  if (variants_.size() == kMaxVariants) variants_.erase(variants_.begin());
  variants_.push_back(variant);
  return variant;
}

}  // namespace hotops
