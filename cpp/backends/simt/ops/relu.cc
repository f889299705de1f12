#include "schemas/relu.h"
#include "backends/simt/backend.h"
#include "backends/simt/elementwise/elementwise.h"

namespace hotops::simt {
namespace {

struct Relu : Activation<ops::Relu> {
  explicit Relu(const ops::Relu::Spec& spec) : Activation(Operation::kRelu, spec) {}
};

const DeviceRegistration<ops::Relu, Relu> registration;

}  // namespace
}  // namespace hotops::simt
