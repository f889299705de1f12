#pragma once

#include "ops/attention.h"
#include "schemas/flash_attn_varlen_func.h"

namespace hotops::ops {

// Of a call that has been checked.
Attention attention_of(const FlashAttnVarlenFunc::Spec& spec);
AttentionArguments arguments_of(const FlashAttnVarlenFunc::Args& args, const Attention& attention);

}  // namespace hotops::ops
