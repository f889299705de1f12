#include "schemas/silu_and_mul.h"
#include "backends/simt/backend.h"
#include "backends/simt/elementwise/elementwise.h"
#include "backends/simt/layout/axes.h"

namespace hotops::simt {
namespace {

class SiluAndMul {
 public:
  explicit SiluAndMul(const ops::SiluAndMul::Spec& spec)
      : second_half_(spec.out.shape[-1] * byte_strides(spec.input, 1)[0]),
        elementwise_(Operation::kSiluAndMul, spec.out, spec.input,
                     shifted(spec.input, second_half_)) {}

  void run(const ops::SiluAndMul::Args& args) const {
    const char* second = static_cast<const char*>(args.input) + second_half_;
    elementwise_.run({args.out, args.input, second, 0, 0}, args.stream);
  }

 private:
  int64_t second_half_;
  Elementwise elementwise_;
};

const DeviceRegistration<ops::SiluAndMul, SiluAndMul> registration;

}  // namespace
}  // namespace hotops::simt
