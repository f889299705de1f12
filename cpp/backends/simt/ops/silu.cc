#include "schemas/silu.h"
#include "backends/simt/backend.h"
#include "backends/simt/elementwise/elementwise.h"

namespace hotops::simt {
namespace {

struct Silu : Activation<ops::Silu> {
  explicit Silu(const ops::Silu::Spec& spec) : Activation(Operation::kSilu, spec) {}
};

const DeviceRegistration<ops::Silu, Silu> registration;

}  // namespace
}  // namespace hotops::simt
