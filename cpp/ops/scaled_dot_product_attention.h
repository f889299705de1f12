#pragma once

#include "ops/attention.h"
#include "schemas/scaled_dot_product_attention.h"

namespace hotops::ops {

// Of a call that has been checked.
Attention attention_of(const ScaledDotProductAttention::Spec& spec);

}  // namespace hotops::ops
