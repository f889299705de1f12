#include "schemas/topk_softmax.h"

#include "ops/checks.h"

namespace hotops::ops {

void TopkSoftmax::check(const Spec& spec) {
  const Operand& logits = spec.gating_output;
  const int64_t tokens = logits.shape[0], experts = logits.shape[1];
  expect_dtype(spec.is_padding, DType::kBool);
  expect_dtype(spec.topk_weights, accumulation_dtype(logits.dtype));
  expect_length(spec.topk_weights, 0, tokens, logits);
  const Shape& shape = spec.topk_weights.shape;
  if (shape[1] > experts) {
    fail(ErrorKind::kValue, "'topk_weights' has shape ", shape, ", expected at most ", experts,
         " columns, one for each expert of 'gating_output'");
  }
}

}  // namespace hotops::ops
