#include "schemas/topk_softmax.h"
#include "backends/simt/ops/router.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::TopkSoftmax, Router> registration;

}  // namespace
}  // namespace hotops::simt
