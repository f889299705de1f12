#pragma once

#include "ops/attention.h"
#include "schemas/scaled_dot_product_attention.h"

namespace hotops::ops {

// Of a call that has been checked.
Attention attention_of(const ScaledDotProductAttention::Spec& spec);
AttentionArguments arguments_of(const ScaledDotProductAttention::Args& args,
                                const Attention& attention);

}  // namespace hotops::ops
