#include "core/graph.h"

#include <algorithm>

#include "core/observed_call.h"

namespace hotops {
namespace {

// A call that is not long takes microseconds at most.
constexpr size_t kMostShortCalls = 32;

// The calls that need a non-blocking copy to be done. The block's own wait for it is not recorded.
std::vector<bool> find_waits(const std::vector<RecordedCall>& calls) {
  std::vector<bool> waits;
  std::vector<const RecordedCall*> in_flight;
  for (const RecordedCall& call : calls) {
    const auto clashes = [&](const RecordedCall* copy) { return call.clashes_on_host(*copy); };
    const bool is_queued = call.leaves_host_in_use();
    waits.push_back(!is_queued && std::ranges::any_of(in_flight, clashes));
    if (waits.back()) in_flight.clear();
    if (is_queued) in_flight.push_back(&call);
  }
  return waits;
}

}  // namespace

template <class Body>
void Graph::for_each_call(size_t begin, size_t end, Body body) const {
  for (size_t index = begin; index < end; ++index) {
    try {
      body(calls_[index]);
    } catch (const std::exception&) {
      const std::string call =
          join({"call ", index + 1, " of ", calls_.size(), ", ", calls_[index].schema().name});
      named(call.c_str(), [] { throw; });
    }
  }
}

Graph::Graph(std::vector<RecordedCall> calls)
    : calls_(std::move(calls)), is_long_(calls_.size() > kMostShortCalls) {
  for_each_call(0, calls_.size(), [&](const RecordedCall& call) {
    const Device device = call.prepared().device();
    is_long_ |= call.prepared().is_long();
    if (device_ == kHost) device_ = device;
    if (device == kHost || device == device_) return;
    fail(ErrorKind::kValue, "its tensors are on ", device, ", expected ", device_,
         " like the calls before it, or cpu");
  });
  if (device_ != kHost) order_ = find_backend(device_)->new_work_order(device_);
  const std::vector<bool> waits = find_waits(calls_);
  for (size_t begin = 0, end = 0; begin < calls_.size(); begin = end) {
    const bool captures = calls_[begin].can_be_captured();
    end = begin + 1;
    while (end < calls_.size() && calls_[end].can_be_captured() == captures && !waits[end]) ++end;
    const auto submit = [&](void* stream) { run_unobserved(begin, end, stream); };
    stretches_.push_back({begin, end, waits[begin],
                          captures ? find_backend(device_)->capture(device_, submit) : nullptr});
  }
}

void Graph::run_unobserved(size_t begin, size_t end, void* stream) const {
  for_each_call(begin, end, [stream](const RecordedCall& call) { call.run_unobserved(stream); });
}

void Graph::replay(void* stream) const {
  if (device_ == kHost && stream != nullptr) {
    fail(ErrorKind::kValue, "'stream' is ", reinterpret_cast<intptr_t>(stream),
         ", expected None or 0 for a graph on the cpu");
  }
  // A stream that is capturing takes no graph, so it is given the calls themselves.
  if (device_ == kHost || find_backend(device_)->is_capturing(device_, stream)) {
    return replay_stretches(false, stream);
  }
  order_->begin(stream);
  try {
    replay_stretches(true, stream);
  } catch (const std::exception&) {
    order_->end(stream);
    throw;
  }
  order_->end(stream);
}

void Graph::replay_stretches(bool takes_graphs, void* stream) const {
  for (const Stretch& stretch : stretches_) {
    if (stretch.waits_first && takes_graphs) find_backend(device_)->wait_for(device_, stream);
    const bool launches = takes_graphs && stretch.captured;
    if (is_observed()) [[unlikely]] {
      replay_observed(stretch, launches, stream);
    } else if (launches) {
      stretch.captured->launch(stream);
    } else {
      run_unobserved(stretch.begin, stretch.end, stream);
    }
  }
}

// The calls in a device's graph take no time on the host, and are only listed.
void Graph::replay_observed(const Stretch& stretch, bool launches, void* stream) const {
  for_each_call(stretch.begin, stretch.end, [&](const RecordedCall& call) {
    run_as(ObservedCall(call.schema().name, PlanSource::kReplay), [&] {
      ObservedCall::current()->note_run(call.prepared(), call.frame(stream));
      if (!launches) run_timed(Range::kKernel, [&] { call.run_unobserved(stream); });
    });
  });
  if (!launches) return;
  run_as(ObservedCall("graph.launch", PlanSource::kUnknown, false),
         [&] { run_timed(Range::kKernel, [&] { stretch.captured->launch(stream); }); });
}

}  // namespace hotops
