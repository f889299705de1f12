#include "schemas/conv1d.h"
#include "backends/simt/backend.h"
#include "backends/simt/convolution/plan.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::Conv1d, ConvolutionPlan> registration;

}  // namespace
}  // namespace hotops::simt
