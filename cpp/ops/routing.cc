#include "ops/routing.h"

#include "ops/checks.h"

namespace hotops::ops {

void check_routing(const Routing& routing) {
  const Operand &logits = routing.logits, &weights = routing.weights;
  expect_dtype(routing.is_padding, DType::kBool);
  expect_dtype(weights, accumulation_dtype(logits.dtype));
  expect_length(weights, 0, logits.shape[0], logits);
  if (weights.shape[1] > logits.shape[1]) {
    refuse_shape(weights, "at most ", logits.shape[1], " columns, one for each expert of ",
                 logits.name);
  }
}

void expect_within(const char* name, int64_t value, int64_t lowest, int64_t highest) {
  if (value >= lowest && value <= highest) return;
  fail(ErrorKind::kValue, ArgumentName{name}, " is ", value, ", expected ", lowest, " to ",
       highest);
}

}  // namespace hotops::ops
