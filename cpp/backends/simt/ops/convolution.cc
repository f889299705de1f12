#include "schemas/convolution.h"
#include "backends/simt/backend.h"
#include "backends/simt/convolution/plan.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::Convolution, ConvolutionPlan> registration;

}  // namespace
}  // namespace hotops::simt
