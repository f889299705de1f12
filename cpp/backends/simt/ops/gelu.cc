#include "schemas/gelu.h"
#include "backends/simt/backend.h"
#include "backends/simt/elementwise/elementwise.h"

namespace hotops::simt {
namespace {

struct Gelu : Activation<ops::Gelu> {
  explicit Gelu(const ops::Gelu::Spec& spec)
      : Activation(spec.approximate == "tanh" ? Operation::kGeluTanh : Operation::kGelu, spec) {}
};

const DeviceRegistration<ops::Gelu, Gelu> registration;

}  // namespace
}  // namespace hotops::simt
