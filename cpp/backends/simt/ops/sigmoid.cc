#include "schemas/sigmoid.h"
#include "backends/simt/backend.h"
#include "backends/simt/elementwise/elementwise.h"

namespace hotops::simt {
namespace {

struct Sigmoid : Activation<ops::Sigmoid> {
  explicit Sigmoid(const ops::Sigmoid::Spec& spec) : Activation(Operation::kSigmoid, spec) {}
};

const DeviceRegistration<ops::Sigmoid, Sigmoid> registration;

}  // namespace
}  // namespace hotops::simt
