#include "schemas/quantize.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/blocks.h"
#include "backends/cpu/rows/row_loop.h"
#include "ops/block_checks.h"

namespace hotops::cpu {
namespace {

class Quantize {
 public:
  explicit Quantize(const ops::Quantize::Spec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(quantize_kernel)(ops::block_format(spec.format))),
        loop_(RowLoop::by_rows(
            {{spec.input, Role::kInput, 1, DType::kFloat32}, {spec.out, Role::kOutput}}, 0.7)) {}

  void run(const ops::Quantize::Args& args) const {
    loop_.run({args.input, args.out}, [&](const Row& row) {
      kernel_(static_cast<uint8_t*>(row.data[1]), static_cast<const float*>(row.data[0]),
              row.length);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  QuantizeKernel kernel_;
  RowLoop loop_;
};

const Registration<ops::Quantize, Quantize> registration(backend());

}  // namespace
}  // namespace hotops::cpu
