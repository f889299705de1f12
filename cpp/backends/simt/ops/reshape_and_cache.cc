#include "schemas/reshape_and_cache.h"
#include "backends/simt/backend.h"
#include "backends/simt/ops/cache_insertion_plan.h"

namespace hotops::simt {
namespace {

using Op = ops::ReshapeAndCache;
const DeviceRegistration<Op, CacheInsertionPlan<Op>> registration;

}  // namespace
}  // namespace hotops::simt
