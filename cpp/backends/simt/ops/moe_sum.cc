#include "schemas/moe_sum.h"
#include "backends/simt/backend.h"
#include "backends/simt/ops/weighted_sum.h"

namespace hotops::simt {
namespace {

struct MoeSum : WeightedSum {
  explicit MoeSum(const ops::MoeSum::Spec& spec)
      : WeightedSum(spec.out, spec.input, spec.input.shape[1]) {}

  void run(const ops::MoeSum::Args& args) const {
    WeightedSum::run(args.out, args.input, args.stream);
  }
};

const DeviceRegistration<ops::MoeSum, MoeSum> registration;

}  // namespace
}  // namespace hotops::simt
