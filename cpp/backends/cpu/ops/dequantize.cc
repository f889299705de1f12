#include "schemas/dequantize.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/blocks.h"
#include "backends/cpu/rows/row_loop.h"
#include "ops/block_checks.h"

namespace hotops::cpu {
namespace {

class Dequantize {
 public:
  explicit Dequantize(const ops::Dequantize::Spec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(dequantize_kernel)(ops::block_format(spec.format))),
        loop_(RowLoop::by_rows({{spec.out, Role::kOutput, 1, DType::kFloat32}, {spec.blocks}},
                               0.3)) {}

  void run(const ops::Dequantize::Args& args) const {
    loop_.run({args.out, args.blocks}, [&](const Row& row) {
      kernel_(static_cast<float*>(row.data[0]), static_cast<const uint8_t*>(row.data[1]),
              row.length);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  DequantizeKernel kernel_;
  RowLoop loop_;
};

const Registration<ops::Dequantize, Dequantize> registration(backend());

}  // namespace
}  // namespace hotops::cpu
