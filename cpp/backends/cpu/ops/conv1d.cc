#include "schemas/conv1d.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/convolution/plan.h"

namespace hotops::cpu {
namespace {

const Registration<ops::Conv1d, ConvolutionPlan> registration(backend());

}  // namespace
}  // namespace hotops::cpu
