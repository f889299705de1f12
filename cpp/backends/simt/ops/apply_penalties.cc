#include "ops/apply_penalties.h"

#include "backends/simt/backend.h"
#include "backends/simt/kernels/token_list_launch.h"

namespace hotops::simt {
namespace {

using Op = ops::ApplyPenalties;

void bind(Penalty& penalty, const TensorOrNumber& given, double number) {
  penalty.tensor.bind(given.data);
  penalty.number = static_cast<float>(number);
}

class ApplyPenalties {
 public:
  explicit ApplyPenalties(const Op::Spec& spec) : launch_(spec, penalty_kernel()) {
    params_.prompt_lengths = Strided::of(spec.prompt_lengths);
    params_.repetition.tensor = Strided::of(spec.repetition_penalty);
    params_.frequency.tensor = Strided::of(spec.frequency_penalty);
    params_.presence.tensor = Strided::of(spec.presence_penalty);
  }

  void run(const Op::Args& args) const {
    const auto numbers =
        ops::Penalties::of(args.repetition_penalty.number, args.frequency_penalty.number,
                           args.presence_penalty.number);
    PenaltyParams p = params_;
    p.prompt_lengths.bind(args.prompt_lengths);
    bind(p.repetition, args.repetition_penalty, numbers.repetition);
    bind(p.frequency, args.frequency_penalty, numbers.frequency);
    bind(p.presence, args.presence_penalty, numbers.presence);
    launch_(args, p);
  }

 private:
  PenaltyParams params_{};
  TokenListLaunch<PenaltyParams> launch_;
};

const DeviceRegistration<Op, ApplyPenalties> registration;

}  // namespace
}  // namespace hotops::simt
