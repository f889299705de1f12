#include "schemas/conv3d.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/convolution/plan.h"

namespace hotops::cpu {
namespace {

const Registration<ops::Conv3d, ConvolutionPlan> registration(backend());

}  // namespace
}  // namespace hotops::cpu
