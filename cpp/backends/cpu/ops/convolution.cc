#include "schemas/convolution.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/convolution/plan.h"

namespace hotops::cpu {
namespace {

const Registration<ops::Convolution, ConvolutionPlan> registration(backend());

}  // namespace
}  // namespace hotops::cpu
