#include "backends/ascend/sequence.h"

#include <algorithm>
#include <utility>

#include "backends/ascend/status.h"
#include "backends/library/primitives.h"
#include "core/failure.h"

namespace hotops::ascend {
namespace {

// A call needs one for each way in which its tensors are misaligned. Others get both phases.
constexpr size_t kMaxExecutors = 4;

}  // namespace

class Sequence::Executor {
 public:
  Executor(const Phases& phases, const Addresses& addresses) {
    const aclnnStatus status = phases.one(descriptors_, addresses, &workspace_bytes_, &handle_);
    if (status != ACL_SUCCESS) raise<Refusal>(status, join({"prepare ", phases.name}));
  }
  Executor(const Executor&) = delete;
  ~Executor() {
    if (handle_ != nullptr) succeeded(aclDestroyAclOpExecutor(handle_));
  }

  // Only straight after phase one. An operator that copies within itself refuses.
  bool make_repeatable() {
    return is_repeatable_ = succeeded(aclSetAclOpExecutorRepeatable(handle_));
  }

  bool fits(const Addresses& addresses) const { return descriptors_.fit(addresses); }

  void run(const Phases& phases, const Addresses& addresses, library::Scratch& scratch,
           aclrtStream stream) {
    void* workspace = workspace_bytes_ > 0 ? scratch.take(workspace_bytes_) : nullptr;
    if (is_repeatable_) descriptors_.rebind(handle_, addresses);
    // Phase two frees one that is not repeatable.
    aclOpExecutor* handle = is_repeatable_ ? handle_ : std::exchange(handle_, nullptr);
    const aclnnStatus status = phases.two(workspace, workspace_bytes_, handle, stream);
    if (status != ACL_SUCCESS) raise(status, join({"launch ", phases.name}));
  }

 private:
  Descriptors descriptors_;
  aclOpExecutor* handle_ = nullptr;
  uint64_t workspace_bytes_ = 0;
  bool is_repeatable_ = false;
};

struct Sequence::Call {
  Phases phases;
  std::vector<std::unique_ptr<Executor>> executors = {};
};

Sequence::Sequence(bool reuses_executors) : reuses_executors_(reuses_executors) {}
Sequence::Sequence(Sequence&&) noexcept = default;
Sequence& Sequence::operator=(Sequence&&) noexcept = default;
Sequence::~Sequence() = default;

Place Sequence::temporary(DType dtype, const Shape& shape) {
  const int64_t offset = temporary_bytes_;
  temporary_bytes_ += library::room_for(shape.count() * size_of(dtype));
  return {{dtype, shape, row_major_strides(shape)}, Place::kTemporary, offset};
}

void Sequence::add_call(Phases phases) { calls_.push_back({std::move(phases)}); }

void Sequence::run(std::span<void* const> given, library::Scratch& scratch, void* stream) {
  // Phase one needs their addresses before it says how much scratch it wants.
  const Addresses addresses{given, scratch.take(temporary_bytes_, library::Scratch::kForStep)};
  const aclrtStream named = named_stream(stream);
  for (auto& [phases, executors] : calls_) {
    const auto kept =
        std::ranges::find_if(executors, [&](const auto& each) { return each->fits(addresses); });
    if (kept != executors.end()) {
      (*kept)->run(phases, addresses, scratch, named);
      continue;
    }
    auto made = std::make_unique<Executor>(phases, addresses);
    Executor& executor = *made;
    // A refusal is not remembered: it can depend on the addresses, and on CANN's own cache.
    if (reuses_executors_ && executors.size() < kMaxExecutors && executor.make_repeatable()) {
      executors.push_back(std::move(made));
    }
    executor.run(phases, addresses, scratch, named);
  }
}

}  // namespace hotops::ascend
