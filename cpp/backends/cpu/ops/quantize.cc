#include "schemas/quantize.h"

#include <atomic>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/blocks.h"
#include "backends/cpu/rows/row_loop.h"
#include "ops/block_checks.h"

namespace hotops::cpu {
namespace {

// Refuses a finite value whose block would get an infinite scale.
class RangeCheck {
 public:
  RangeCheck(const Operand& input, ops::BlockFormat format)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(magnitude_kernel)(input.dtype)),
        limit_(kFloat16Overflow * (format == ops::BlockFormat::kQ8_0 ? 127 : 8)),
        loop_(RowLoop::by_elements({{input}}, 0.1)) {}

  void run(const void* input) const {
    std::atomic<double> too_large = 0;
    loop_.run({input}, [&](const Row& row) {
      const double size = kernel_(row.data[0], row.length);
      if (static_cast<float>(size) >= limit_) too_large = size;
    });
    if (too_large == 0) return;
    fail(ErrorKind::kValue, "'input' holds a value of magnitude ", too_large.load(),
         ", expected less than ", limit_, ": its block's scale would overflow float16");
  }

 private:
  static constexpr int64_t kFloat16Overflow = 65520;  // the least that rounds to infinity

  MagnitudeKernel kernel_;
  int64_t limit_;
  RowLoop loop_;
};

class Quantize {
 public:
  explicit Quantize(const ops::Quantize::Spec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(quantize_kernel)(ops::block_format(spec.format))),
        check_(spec.input, ops::block_format(spec.format)),
        loop_(RowLoop::by_rows(
            {{spec.input, Role::kInput, 1, DType::kFloat32}, {spec.out, Role::kOutput}}, 0.7)) {}

  void run(const ops::Quantize::Args& args) const {
    check_.run(args.input);
    loop_.run({args.input, args.out}, [&](const Row& row) {
      kernel_(static_cast<uint8_t*>(row.data[1]), static_cast<const float*>(row.data[0]),
              row.length);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  QuantizeKernel kernel_;
  RangeCheck check_;
  RowLoop loop_;
};

const Registration<ops::Quantize, Quantize> registration(backend());

}  // namespace
}  // namespace hotops::cpu
