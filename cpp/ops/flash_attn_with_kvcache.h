#pragma once

#include "ops/attention.h"
#include "schemas/flash_attn_with_kvcache.h"

namespace hotops::ops {

// Of a call that has been checked.
Attention attention_of(const FlashAttnWithKvcache::Spec& spec);
AttentionArguments arguments_of(const FlashAttnWithKvcache::Args& args, const Attention& attention);

}  // namespace hotops::ops
