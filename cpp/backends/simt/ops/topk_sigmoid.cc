#include "schemas/topk_sigmoid.h"
#include "backends/simt/ops/router.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::TopkSigmoid, Router> registration;

}  // namespace
}  // namespace hotops::simt
