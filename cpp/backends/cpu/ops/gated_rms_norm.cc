#include "schemas/gated_rms_norm.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/gated_norm.h"
#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {
namespace {

class GatedRmsNorm {
 public:
  explicit GatedRmsNorm(const ops::GatedRmsNorm::Spec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(gated_norm_kernel)(spec.out.dtype)),
        is_silu_(spec.activation == "silu"),
        loop_(RowLoop::by_rows({{spec.out, Role::kOutput},
                                {spec.input},
                                {spec.gate},
                                {spec.weight, Role::kInput, 1, accumulation_dtype(spec.out.dtype)}},
                               0.6)) {}

  void run(const ops::GatedRmsNorm::Args& args) const {
    loop_.run({args.out, args.input, args.gate, args.weight}, [&](const Row& row) {
      kernel_(row.data[0], row.data[1], row.data[2], row.data[3], row.length, args.eps, is_silu_);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  GatedNormKernel kernel_;
  bool is_silu_;
  RowLoop loop_;
};

const Registration<ops::GatedRmsNorm, GatedRmsNorm> registration(backend());

}  // namespace
}  // namespace hotops::cpu
