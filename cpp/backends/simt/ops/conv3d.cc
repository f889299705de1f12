#include "schemas/conv3d.h"
#include "backends/simt/backend.h"
#include "backends/simt/convolution/plan.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::Conv3d, ConvolutionPlan> registration;

}  // namespace
}  // namespace hotops::simt
