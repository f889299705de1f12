#include "schemas/silu_and_mul.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/activation.h"
#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {
namespace {

class SiluAndMul {
 public:
  // Both halves have the input's strides, and the shape comes from `out`.
  explicit SiluAndMul(const ops::SiluAndMul::Spec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(silu_and_mul_kernel)(spec.out.dtype)),
        second_half_(spec.out.shape[-1] * spec.input.strides[-1] * size_of(spec.input.dtype)),
        loop_(RowLoop::by_elements({{spec.out, Role::kOutput}, {spec.input}, {spec.input}}, 0.5)) {}

  void run(const ops::SiluAndMul::Args& args) const {
    loop_.run({args.out, args.input, static_cast<const std::byte*>(args.input) + second_half_},
              [&](const Row& row) { kernel_(row.data[0], row.data[1], row.data[2], row.length); });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  GatedKernel kernel_;
  int64_t second_half_;
  RowLoop loop_;
};

const Registration<ops::SiluAndMul, SiluAndMul> registration(backend());

}  // namespace
}  // namespace hotops::cpu
