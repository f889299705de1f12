#include "bindings/framework_work.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace hotops::python {

extern const uint32_t kUnreadParameters[];  // generated: a set for each operator

namespace {

size_t digest_of(const Region& region) {
  size_t digest = 0;
  region.for_each_run([&](uintptr_t begin, uintptr_t end) {
    const std::string_view bytes(reinterpret_cast<const char*>(begin), end - begin);
    digest = digest * 31 + std::hash<std::string_view>()(bytes);
  });
  return digest;
}

bool is_output(const RecordedCall& call, int slot) {
  return call.schema().parameter_at(slot).role == Role::kOutput;
}

bool is_read(const RecordedCall& call, int slot) {
  const Schema& schema = call.schema();
  return (kUnreadParameters[schema.id] >> (&schema.parameter_at(slot) - &schema.parameters[0]) &
          1) == 0;
}

void remove_outputs(const RecordedCall& call, ByteSet& computed) {
  for_each_tensor(call, [&](int slot, const Region& region) {
    if (is_output(call, slot)) computed.remove(region);
  });
}

}  // namespace

void refuse_framework_work(ArgumentName name, const char* operator_name) {
  fail(ErrorKind::kRuntime, name, " of ", operator_name,
       " holds values that the framework made inside the record() block, which a replay would not "
       "make again. Make them before the block, or with hotops' operators");
}

void FrameworkWork::note(const Region& region, Contents contents) {
  const std::lock_guard lock(mutex_);
  contents == Contents::kComputed ? computed_.add(region) : computed_.remove(region);
  contents == Contents::kConstant ? constant_.add(region) : constant_.remove(region);
}

void FrameworkWork::keep_eye_on(const Region& region) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::find(seen_, region, &Seen::region) != seen_.end()) return;
  seen_.push_back({region, digest_of(region), false});
}

void FrameworkWork::touch(const Region& region) {
  for (Seen& seen : seen_) seen.is_touched |= seen.region.may_meet(region);
}

void FrameworkWork::expect_unread_by(std::span<const RecordedCall> calls) {
  const std::lock_guard lock(mutex_);
  for (const RecordedCall& call : calls) {
    for_each_tensor(call, [&](int, const Region& region) { touch(region); });
  }
  for (Seen& seen : seen_) {
    if (!std::exchange(seen.is_touched, false)) continue;
    const size_t digest = digest_of(seen.region);
    if (std::exchange(seen.digest, digest) != digest) computed_.add(seen.region);
  }
  ByteSet later = calls.size() > 1 ? computed_ : ByteSet();
  const ByteSet& computed = calls.size() > 1 ? later : computed_;
  for (const RecordedCall& call : calls) {
    for_each_tensor(call, [&](int slot, const Region& region) {
      if (is_read(call, slot) && computed.meets(region)) {
        refuse_framework_work(call.schema().name_at(slot), call.schema().name);
      }
    });
    remove_outputs(call, later);
  }
}

void FrameworkWork::expect_unread_again_by(std::span<const RecordedCall> calls) {
  for (const Region& region : written_constants_) note(region, Contents::kComputed);
  expect_unread_by(calls);
}

void FrameworkWork::note_run(std::span<const RecordedCall> calls) {
  const std::lock_guard lock(mutex_);
  for (const RecordedCall& call : calls) {
    remove_outputs(call, computed_);
    for_each_tensor(call, [&](int slot, const Region& region) {
      if (!call.prepared().writes(slot)) return;
      touch(region);
      if (constant_.meets(region)) written_constants_.push_back(region);
      if (!call.leaves_host_in_use()) return;
      std::erase_if(seen_, [&](const Seen& seen) { return seen.region.may_meet(region); });
    });
  }
  for (Seen& seen : seen_) {
    if (std::exchange(seen.is_touched, false)) seen.digest = digest_of(seen.region);
  }
}

}  // namespace hotops::python
