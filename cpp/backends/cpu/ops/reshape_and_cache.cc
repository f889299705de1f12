#include "schemas/reshape_and_cache.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/cache_insertion.h"

namespace hotops::cpu {
namespace {

using Op = ops::ReshapeAndCache;
const Registration<Op, CacheInsertionOf<Op>> registration(backend());

}  // namespace
}  // namespace hotops::cpu
