#include "core/recorded_call.h"

#include <algorithm>

namespace hotops {

std::shared_ptr<const PreparedCall> RecordedPlans::copy_of(const Schema& schema,
                                                           const PreparedCall& prepared,
                                                           const int64_t* settings) {
  std::vector<Layout> layouts;
  for (const Operand& tensor : prepared.operands()) layouts.push_back(tensor.layout());
  const Signature signature{prepared.implementation(), static_cast<int>(layouts.size()),
                            static_cast<int>(schema.default_settings.size()), layouts.data(),
                            settings};
  const uint64_t hash = CallKey::hash_of(signature);
  for (auto [found, end] = entries_.equal_range(hash); found != end; ++found) {
    const Entry& entry = found->second;
    if (entry.op == schema.id && entry.key.matches(signature)) return entry.prepared;
  }
  const auto copy = std::make_shared<const PreparedCall>(prepared, settings);
  entries_.emplace(std::piecewise_construct, std::tuple(hash), std::tie(schema, signature, copy));
  return copy;
}

RecordedCall::RecordedCall(const Schema& schema, std::shared_ptr<const PreparedCall> prepared,
                           const Frame& frame)
    : schema_(&schema),
      prepared_(std::move(prepared)),
      data_(frame.data, frame.data + prepared_->operands().size()),
      numbers_(frame.numbers, frame.numbers + schema.default_numbers.size()),
      settings_(frame.settings, frame.settings + schema.default_settings.size()),
      is_on_host_(prepared_->device() == kHost),
      plan_(prepared_->plan_without_copies(schema, frame)) {}

bool RecordedCall::can_be_captured() const {
  return !prepared_->is_long() &&
         std::ranges::count(prepared_->operands(), kHost, &Operand::device) == 0;
}

bool RecordedCall::clashes_on_host(const RecordedCall& other) const {
  const auto host_bytes = [](const RecordedCall& call, int slot) {
    const Operand& tensor = call.prepared_->operands()[slot];
    const auto address = reinterpret_cast<intptr_t>(call.data_[slot]);
    if (!tensor || tensor.device != kHost) return Extent{};
    return Extent{address + tensor.extent.begin, address + tensor.extent.end};
  };
  for (int mine = 0; mine < std::ssize(data_); ++mine) {
    for (int theirs = 0; theirs < std::ssize(other.data_); ++theirs) {
      if (!prepared_->writes(mine) && !other.prepared_->writes(theirs)) continue;
      const Extent a = host_bytes(*this, mine), b = host_bytes(other, theirs);
      if (std::max(a.begin, b.begin) < std::min(a.end, b.end)) return true;
    }
  }
  return false;
}

}  // namespace hotops
