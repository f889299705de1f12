#pragma once

#include <functional>
#include <tuple>

#include "backends/ascend/arguments.h"

// An aclnn operator's name and its two phases, for Sequence::add.
#define HOTOPS_ACLNN(Name) "aclnn" #Name, aclnn##Name##GetWorkspaceSize, aclnn##Name

namespace hotops::ascend {

// aclnn calls on fixed layouts and numbers, with the executors that their runs have made.
class Sequence {
 public:
  // Without reuse it holds nothing of the vendor's between runs, so it may be dropped at any time.
  explicit Sequence(bool reuses_executors = true);
  Sequence(Sequence&&) noexcept;
  Sequence& operator=(Sequence&&) noexcept;
  ~Sequence();

  // A row-major tensor that lasts for one run.
  Place temporary(DType dtype, const Shape& shape);

  // The arguments are those of phase one, in the forms that Descriptors::make takes.
  template <class PhaseOne, class... Arguments>
  void add(const char* name, PhaseOne* phase_one,
           aclnnStatus (*phase_two)(void*, uint64_t, aclOpExecutor*, aclrtStream),
           Arguments... arguments) {
    add_call({name, phase_two,
              [=](Descriptors& descriptors, const Addresses& addresses, uint64_t* workspace_bytes,
                  aclOpExecutor** executor) {
                // Braces evaluate in order.
                return std::apply(phase_one, std::tuple{descriptors.make(arguments, addresses)...,
                                                        workspace_bytes, executor});
              }});
  }

  void run(std::span<void* const> addresses, library::Scratch& scratch, void* stream);

 private:
  struct Phases {
    const char* name;
    aclnnStatus (*two)(void*, uint64_t, aclOpExecutor*, aclrtStream);
    std::function<aclnnStatus(Descriptors&, const Addresses&, uint64_t*, aclOpExecutor**)> one;
  };
  class Executor;
  struct Call;

  void add_call(Phases phases);

  bool reuses_executors_;
  int64_t temporary_bytes_ = 0;
  std::vector<Call> calls_;
};

}  // namespace hotops::ascend
