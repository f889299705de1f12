#include "schemas/log_softmax.h"

#include "ops/softmax_checks.h"

namespace hotops::ops {

void LogSoftmax::check(const Spec& spec) { check_softmax(spec); }

}  // namespace hotops::ops
