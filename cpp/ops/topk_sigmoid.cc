#include "schemas/topk_sigmoid.h"

#include "ops/routing.h"

namespace hotops::ops {

void TopkSigmoid::check(const Spec& spec) { check_routing(routing_of(spec)); }

}  // namespace hotops::ops
