#include "backends/library/program.h"

#include <algorithm>

#include "backends/device/graph_needs.h"
#include "backends/device/retirement.h"

namespace hotops::library {

// The vendor's objects, and where the work that uses them ends.
struct Program::Steps final : device::Retirable {
  struct Mark {
    uint64_t stream;
    std::shared_ptr<device::Event> end;
  };

  bool is_in_use() const override {
    return std::ranges::any_of(marks, [](const Mark& mark) { return mark.end->is_pending(); });
  }

  bool is_quick_to_free() const override { return true; }

  void mark(void* stream) {
    const uint64_t identity = device::identity_of(stream);
    auto found = std::ranges::find(marks, identity, &Mark::stream);
    if (found == marks.end()) {
      const device::BesideCapture beside;
      found = std::ranges::find_if(marks, [](const Mark& mark) { return !mark.end->is_pending(); });
    }
    if (found == marks.end()) {
      return marks.push_back({identity, std::make_shared<device::Event>(stream)});
    }
    found->stream = identity;
    found->end->record(stream);
  }

  std::vector<std::shared_ptr<Step>> steps;
  std::vector<Mark> marks;
};

Program::Program(std::vector<Instruction> instructions, int64_t workspace_bytes)
    : instructions_(std::move(instructions)), workspace_bytes_(workspace_bytes), steps_(new Steps) {
  steps_->steps.resize(instructions_.size());
}

Program::~Program() { device::retire(steps_); }

// Before anything is submitted, so that a descriptor that is refused leaves the outputs alone.
void Program::prepare(std::span<const double> numbers, void* stream) {
  using Retiring = std::unique_ptr<Steps, decltype(&device::retire)>;
  Retiring replaced(nullptr, device::retire);
  for (size_t index = 0; index < instructions_.size(); ++index) {
    auto& [call, locations, scalars] = instructions_[index];
    std::ranges::transform(scalars, call.numbers.begin(), [&](const Scalar& scalar) {
      return scalar.index < 0 ? scalar.constant : numbers[scalar.index];
    });
    std::shared_ptr<Step>& step = steps_->steps[index];
    if (step && step->accepts(call.numbers)) continue;
    if (!replaced) {
      device::release_quick();
      replaced.reset(new Steps);
    }
    if (step) replaced->steps.push_back(std::move(step));
    replaced->marks = steps_->marks;
    step = plan_step(call);
  }
  // A mark that moved on with every run would hold the old steps for as long as a stream is busy.
  if (!replaced || replaced->steps.empty() || device::is_capturing(stream)) return;
  std::erase_if(steps_->marks, [identity = device::identity_of(stream)](const Steps::Mark& mark) {
    return mark.stream == identity;
  });
  steps_->mark(stream);
}

void Program::submit(std::span<void* const> addresses, void* stream) {
  const device::Workspace workspace(workspace_bytes_, stream);
  Scratch scratch(scratch_sizes_, stream);
  for (size_t index = 0; index < instructions_.size(); ++index) {
    const auto& [call, locations, scalars] = instructions_[index];
    std::array<void*, kMaxTensors> data;
    std::ranges::transform(locations, data.begin(), [&](const Location& at) {
      void* const start = at.slot == Location::kWorkspace ? workspace.data() : addresses[at.slot];
      return static_cast<std::byte*>(start) + at.offset;
    });
    steps_->steps[index]->run({data.data(), locations.size()}, call.numbers, scratch, stream);
  }
}

void Program::run(std::span<void* const> addresses, std::span<const double> numbers, void* stream) {
  if (instructions_.empty()) return;
  prepare(numbers, stream);
  if (device::is_capturing(stream)) {
    const std::shared_ptr<Steps> kept(new Steps, device::retire);
    kept->steps = steps_->steps;
    device::branch_of(stream).needs->keep(kept);
    return submit(addresses, stream);
  }
  try {
    submit(addresses, stream);
  } catch (...) {
    steps_->mark(stream);
    throw;
  }
  steps_->mark(stream);
}

}  // namespace hotops::library
