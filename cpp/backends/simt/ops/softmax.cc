#include "schemas/softmax.h"
#include "backends/simt/backend.h"
#include "backends/simt/softmax/along_axis.h"

namespace hotops::simt {
namespace {

using Op = ops::Softmax;

const DeviceRegistration<Op, SoftmaxAlongAxis<Op, SoftmaxKind::kPlain>> registration;

}  // namespace
}  // namespace hotops::simt
