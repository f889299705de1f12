#include "schemas/gated_delta_rule.h"
#include "backends/simt/backend.h"
#include "backends/simt/launch.h"
#include "backends/simt/linear_attention/arguments.h"

namespace hotops::simt {
namespace {

class GatedDeltaRule {
 public:
  explicit GatedDeltaRule(const ops::GatedDeltaRule::Spec& spec) {
    const Shape& state = spec.states.strides;
    const int64_t heads = spec.states.shape[1], group = heads / spec.q.shape[1];
    const int key_size = static_cast<int>(spec.q.shape[2]);
    const int lanes = std::bit_ceil<unsigned>(ceil_div(key_size, kDeltaItems));
    params_ = {
        .batch = batch_of(spec),
        .q = split_tensor(spec.q, 1, 1),
        .k = split_tensor(spec.k, 1, 1),
        .v = split_tensor(spec.v, group, 1),
        .a = split_tensor(spec.a, group, 0),
        .b = split_tensor(spec.b, group, 0),
        .log_rates = split_tensor(spec.A_log_5, group, 0, 0),
        .step_biases = split_tensor(spec.dt_bias, group, 0, 0),
        .states = {nullptr, state[0], group * state[1], state[1], state[3], spec.states.dtype},
        .out = split_tensor(spec.out, group, 1),
        .heads = heads,
        .group = group,
        .value_size = spec.states.shape[2],
        .state_row_stride = state[2],
        .key_size = key_size,
        .lanes = lanes,
        .scale = 0};
    launch_ = {delta_rule_kernel(), kLinearAttentionThreads, delta_rule_shared_bytes(lanes)};
  }

  void run(const ops::GatedDeltaRule::Args& args) const {
    DeltaRuleParams p = params_;
    bind_batch(p.batch, args);
    bind(p.q, args.q);
    bind(p.k, args.k);
    bind(p.v, args.v);
    bind(p.a, args.a);
    bind(p.b, args.b);
    bind(p.log_rates, args.A_log_5);
    bind(p.step_biases, args.dt_bias);
    bind(p.states, args.states);
    bind(p.out, args.out);
    p.scale = ops::delta_scale(args.scale, p.key_size);
    launch_(p.blocks(), args.stream, p);
  }

 private:
  Launch<DeltaRuleParams> launch_;
  DeltaRuleParams params_;
};

const DeviceRegistration<ops::GatedDeltaRule, GatedDeltaRule> registration;

}  // namespace
}  // namespace hotops::simt
