#include "schemas/gated_rms_norm.h"
#include "backends/simt/backend.h"
#include "backends/simt/kernels/gated_norm.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/axes.h"

namespace hotops::simt {
namespace {

class GatedRmsNorm {
 public:
  explicit GatedRmsNorm(const ops::GatedRmsNorm::Spec& spec) {
    const Operand &out = spec.out, &input = spec.input, &gate = spec.gate;
    GatedNormParams& p = params_;
    p.out_stride = out.strides[-1];
    p.input_stride = input.strides[-1];
    p.gate_stride = gate.strides[-1];
    p.length = out.shape[-1];
    p.weight = Strided::of(spec.weight);
    p.is_silu = spec.activation == "silu";
    p.teams = Teams::along(p.length, out.dtype, kGatedNormThreads);
    p.rows = Axes::in_memory_order(out.shape.first(out.rank() - 1),
                                   {out.strides, input.strides, gate.strides})
                 .map<3>();
    launch_ = {gated_norm_kernel(out.dtype), p.teams.threads()};
  }

  void run(const ops::GatedRmsNorm::Args& args) const {
    GatedNormParams p = params_;
    p.out = args.out;
    p.input = args.input;
    p.gate = args.gate;
    p.weight.bind(args.weight);
    p.eps = static_cast<float>(args.eps);
    launch_(p.teams.blocks_for(p.rows.count), args.stream, p);
  }

 private:
  GatedNormParams params_{};
  Launch<GatedNormParams> launch_;
};

const DeviceRegistration<ops::GatedRmsNorm, GatedRmsNorm> registration;

}  // namespace
}  // namespace hotops::simt
