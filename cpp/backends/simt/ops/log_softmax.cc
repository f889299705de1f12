#include "schemas/log_softmax.h"
#include "backends/simt/backend.h"
#include "backends/simt/softmax/along_axis.h"

namespace hotops::simt {
namespace {

using Op = ops::LogSoftmax;

const DeviceRegistration<Op, SoftmaxAlongAxis<Op, SoftmaxKind::kLog>> registration;

}  // namespace
}  // namespace hotops::simt
