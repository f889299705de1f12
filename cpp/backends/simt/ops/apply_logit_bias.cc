#include "schemas/apply_logit_bias.h"
#include "backends/simt/backend.h"
#include "backends/simt/kernels/token_list_launch.h"

namespace hotops::simt {
namespace {

using Op = ops::ApplyLogitBias;

class ApplyLogitBias {
 public:
  explicit ApplyLogitBias(const Op::Spec& spec)
      : bias_(Strided::of(spec.bias)), launch_(spec, logit_bias_kernel()) {}

  void run(const Op::Args& args) const {
    LogitBiasParams p{{}, bias_};
    p.bias.bind(args.bias);
    launch_(args, p);
  }

 private:
  Strided bias_;
  TokenListLaunch<LogitBiasParams> launch_;
};

const DeviceRegistration<Op, ApplyLogitBias> registration;

}  // namespace
}  // namespace hotops::simt
