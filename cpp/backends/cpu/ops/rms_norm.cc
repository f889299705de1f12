#include "schemas/rms_norm.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/norm.h"
#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {
namespace {

class RmsNorm {
 public:
  explicit RmsNorm(const ops::RmsNorm::Spec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(rms_norm_kernel)(spec.out.dtype)),
        loop_(RowLoop::by_rows({{spec.out, Role::kOutput},
                                {spec.input},
                                {spec.weight, Role::kInput, 1, accumulation_dtype(spec.out.dtype)}},
                               0.2)) {}

  void run(const ops::RmsNorm::Args& args) const {
    loop_.run({args.out, args.input, args.weight}, [&](const Row& row) {
      kernel_(row.data[0], row.data[1], row.data[2], row.length, args.eps);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  RmsNormKernel kernel_;
  RowLoop loop_;
};

const Registration<ops::RmsNorm, RmsNorm> registration(backend());

}  // namespace
}  // namespace hotops::cpu
