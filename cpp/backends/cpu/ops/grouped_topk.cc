#include "schemas/grouped_topk.h"
#include "backends/cpu/ops/router.h"

namespace hotops::cpu {
namespace {

const Registration<ops::GroupedTopk, Router> registration(backend());

}  // namespace
}  // namespace hotops::cpu
