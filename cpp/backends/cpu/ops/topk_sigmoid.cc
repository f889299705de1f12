#include "schemas/topk_sigmoid.h"
#include "backends/cpu/ops/router.h"

namespace hotops::cpu {
namespace {

const Registration<ops::TopkSigmoid, Router> registration(backend());

}  // namespace
}  // namespace hotops::cpu
