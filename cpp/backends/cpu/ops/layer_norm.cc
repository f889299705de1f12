#include "schemas/layer_norm.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/norm.h"
#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {
namespace {

RowLoop plan_rows(const ops::LayerNorm::Spec& spec) {
  const int rank = spec.normalized_shape.rank();
  const DType wide = accumulation_dtype(spec.out.dtype);
  return RowLoop::by_rows({{spec.out, Role::kOutput, rank},
                           {spec.input, Role::kInput, rank},
                           {spec.weight, Role::kInput, rank, wide},
                           {spec.bias, Role::kInput, rank, wide}},
                          0.3);
}

class LayerNorm {
 public:
  explicit LayerNorm(const ops::LayerNorm::Spec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(layer_norm_kernel)(spec.out.dtype)), loop_(plan_rows(spec)) {}

  void run(const ops::LayerNorm::Args& args) const {
    loop_.run({args.out, args.input, args.weight, args.bias}, [&](const Row& row) {
      kernel_(row.data[0], row.data[1], row.data[2], row.data[3], row.length, args.eps);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  LayerNormKernel kernel_;
  RowLoop loop_;
};

const Registration<ops::LayerNorm, LayerNorm> registration(backend());

}  // namespace
}  // namespace hotops::cpu
