#include "schemas/mul.h"
#include "backends/simt/backend.h"
#include "backends/simt/elementwise/elementwise.h"

namespace hotops::simt {
namespace {

struct Mul : Elementwise {
  explicit Mul(const ops::Mul::Spec& spec)
      : Elementwise(Operation::kMul, spec.out, spec.input, spec.other) {}
  void run(const ops::Mul::Args& args) const {
    Elementwise::run({args.out, args.input, args.other, 0, 0}, args.stream);
  }
};

const DeviceRegistration<ops::Mul, Mul> registration;

}  // namespace
}  // namespace hotops::simt
