#include "schemas/topk_softmax.h"
#include "backends/cpu/ops/router.h"

namespace hotops::cpu {
namespace {

const Registration<ops::TopkSoftmax, Router> registration(backend());

}  // namespace
}  // namespace hotops::cpu
