#include "schemas/add.h"
#include "backends/simt/backend.h"
#include "backends/simt/elementwise/elementwise.h"

namespace hotops::simt {
namespace {

struct Add : Elementwise {
  explicit Add(const ops::Add::Spec& spec)
      : Elementwise(Operation::kAdd, spec.out, spec.input, spec.other) {}
  void run(const ops::Add::Args& args) const {
    Elementwise::run({args.out, args.input, args.other, static_cast<float>(args.alpha.real),
                      static_cast<uint64_t>(args.alpha.integer)},
                     args.stream);
  }
};

const DeviceRegistration<ops::Add, Add> registration;

}  // namespace
}  // namespace hotops::simt
