#include "schemas/topk_softmax.h"

#include "ops/routing.h"

namespace hotops::ops {

void TopkSoftmax::check(const Spec& spec) { check_routing(routing_of(spec)); }

}  // namespace hotops::ops
