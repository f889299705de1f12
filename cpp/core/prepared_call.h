#pragma once

#include <memory>
#include <vector>

#include "core/backend.h"
#include "core/call_key.h"
#include "core/schema.h"

namespace hotops {

// A checked and planned call: what the cache stores. It holds no address, stream or number.
class PreparedCall {
 public:
  PreparedCall(const Schema& schema, const Signature& signature);
  // The same call with a plan of its own. `settings` are those that `other` was made with.
  PreparedCall(const PreparedCall& other, const int64_t* settings);

  const Backend& backend() const { return *backend_; }
  Device device() const { return device_; }
  int implementation() const { return implementation_; }
  bool is_long() const { return is_long_; }
  std::string_view kernel_name() const { return plan_->kernel_name(); }
  bool writes(int slot) const { return slot < 32 && (written_ >> slot & 1) != 0; }
  // Outputs that the call left out are described here, to be allocated.
  std::span<const Operand> operands() const { return operands_; }

  // `schema` is the one that it was made from, passed again so that the compiler can see it.
  [[gnu::always_inline]] void check(const Schema& schema, const Frame& frame) const {
    if (frame.stream != nullptr) [[unlikely]] {
      check_stream(frame.stream);
    }
    if (schema.check_numbers != nullptr)
      schema.check_numbers({operands_, frame.settings}, frame.numbers);
  }

  [[gnu::always_inline]] void run(const Schema& schema, const Frame& frame) const {
    if (is_observed()) [[unlikely]] {
      return run_observed(schema, frame);
    }
    run_unobserved(schema, frame);
  }

  [[gnu::always_inline]] void run_unobserved(const Schema& schema, const Frame& frame) const {
    if (written_extent_is_shared(schema, frame)) [[unlikely]] {
      run_with_overlap(schema, frame);
    } else {
      plan_->run(frame);
    }
  }

  // All that `run` would run on these addresses, or null if it would copy an input first.
  const Plan* plan_without_copies(const Schema& schema, const Frame& frame) const;

 private:
  [[gnu::always_inline]] bool extents_meet(int a, int b, const Frame& frame) const {
    const auto distance =
        reinterpret_cast<uintptr_t>(frame.data[b]) - reinterpret_cast<uintptr_t>(frame.data[a]);
    const Extent &first = extents_[a], &second = extents_[b];
    const uint64_t lengths = (first.end - first.begin) + (second.end - second.begin);
    // One unsigned comparison for 0 < second.end - first.begin < lengths, in addresses.
    return distance + (second.end - first.begin) - 1 < lengths - 1 && lengths != 0;
  }

  [[gnu::always_inline]] bool written_extent_is_shared(const Schema& schema,
                                                       const Frame& frame) const {
    const int count =
        schema.list_parameter < 0 ? schema.tensor_slots() : static_cast<int>(extents_.size());
    for (uint32_t rest = schema.written; rest != 0; rest &= rest - 1) {
      const int written = __builtin_ctz(rest);
#pragma GCC unroll 4
      for (int slot = 0; slot < count; ++slot) {
        if (slot == written) continue;
        if (schema.parameter_at(slot).takes_none && frame.data[slot] == nullptr) continue;
        if (extents_meet(written, slot, frame)) return true;
      }
    }
    return false;
  }

  void make_plan(const int64_t* settings);
  void check_stream(const void* stream) const;
  [[gnu::cold]] void run_observed(const Schema& schema, const Frame& frame) const;
  bool is_endangered(const Schema& schema, int slot, const Frame& frame) const;
  bool needs_copy(const Schema& schema, int written, int slot, const Frame& frame) const;
  void run_with_overlap(const Schema& schema, const Frame& frame) const;

  std::unique_ptr<Plan> plan_;
  bool is_long_;
  uint8_t implementation_;
  uint32_t written_ = 0;  // the slots that this call does write
  Device device_;
  InlineArray<Extent, 4> extents_;
  mutable std::vector<Operand> operands_;  // only the constructor changes them
  const Backend* backend_;
  Planner planner_;
};

}  // namespace hotops
