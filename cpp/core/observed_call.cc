#include "core/observed_call.h"

#include "core/trace.h"

namespace hotops {
namespace {

constexpr size_t kLongestError = 500;
constexpr size_t kUsualTensors = 8;

thread_local ObservedCall* innermost = nullptr;

}  // namespace

ObservedCall::ObservedCall(const char* name, PlanSource source, bool is_operator)
    : trace_(open_trace()),
      outer_(innermost),
      description_{name, is_operator, source},
      span_(name) {
  if (trace_ != 0) {
    description_.tensors.reserve(kUsualTensors);
    ranges_.reserve(kUsualTensors + std::size(kAllRanges));
  }
  innermost = this;
}

ObservedCall::~ObservedCall() {
  innermost = outer_;
  if (trace_ == 0) return;
  try {
    add_to_trace(trace_, description_, span_.start(), MarkedSpan::now(), ranges_);
  } catch (const std::bad_alloc&) {  // the call itself went well
  }
}

ObservedCall* ObservedCall::current() { return innermost; }

void ObservedCall::note_range(const TimedRange& timed) {
  if (trace_ == 0) return;
  if (timed.range == Range::kCacheLookup) description_.source = PlanSource::kHit;
  if (timed.range == Range::kCacheConstruct) description_.source = PlanSource::kMiss;
  try {
    ranges_.push_back(timed);
  } catch (const std::bad_alloc&) {  // a destructor calls this
  }
}

void ObservedCall::note_tensor(ArgumentName name, const Layout& layout) {
  if (trace_ == 0 || layout.dtype() == DType::kNone) return;
  description_.tensors.push_back(
      {name, layout.dtype(), layout.device(), Shape(layout.shape, layout.rank())});
}

void ObservedCall::note_run(const PreparedCall& prepared, const Frame&) {
  if (trace_ == 0) return;
  note_implementation(prepared.implementation());
  description_.kernel = prepared.kernel_name();
  // The plan also knows the outputs that the call left out.
  description_.tensors.clear();
  for (const Operand& tensor : prepared.operands()) {
    if (tensor)
      description_.tensors.push_back({tensor.name, tensor.dtype, tensor.device, tensor.shape});
  }
}

void ObservedCall::note_failure(std::string_view message) {
  description_.error = message.substr(0, kLongestError);
}

}  // namespace hotops
