#include "schemas/grouped_topk.h"
#include "backends/simt/ops/router.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::GroupedTopk, Router> registration;

}  // namespace
}  // namespace hotops::simt
