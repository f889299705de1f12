#include "schemas/moe_sum.h"
#include "backends/simt/backend.h"
#include "backends/simt/ops/weighted_sum.h"

namespace hotops::simt {
namespace {

class MoeSum {
 public:
  explicit MoeSum(const ops::MoeSum::Spec& spec)
      : sum_(spec.out, spec.input, spec.input.shape[1]) {}

  void run(const ops::MoeSum::Args& args) const { sum_.run(args.out, args.input, args.stream); }

 private:
  WeightedSum sum_;
};

const DeviceRegistration<ops::MoeSum, MoeSum> registration;

}  // namespace
}  // namespace hotops::simt
