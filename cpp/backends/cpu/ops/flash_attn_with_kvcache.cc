#include "ops/flash_attn_with_kvcache.h"

#include "backends/cpu/attention/attention.h"
#include "backends/cpu/backend.h"

namespace hotops::cpu {
namespace {

class FlashAttnWithKvcache : public Attention {
 public:
  explicit FlashAttnWithKvcache(const ops::FlashAttnWithKvcache::Spec& spec)
      : Attention(attention_of(spec)) {}

  void run(const ops::FlashAttnWithKvcache::Args& args) const {
    Attention::run({
        .query = args.q,
        .key = args.k_cache,
        .value = args.v_cache,
        .out = args.out,
        .log_sum_exp = args.softmax_lse,
        .slopes = args.alibi_slopes,
        .cached = args.cache_seqlens.data,
        .left_padding = args.cache_leftpad,
        .cache_rows = args.cache_batch_idx,
        .page_table = args.block_table,
        .new_key = args.k,
        .new_value = args.v,
        .cosines = args.rotary_cos,
        .sines = args.rotary_sin,
        .all_cached = args.cache_seqlens.number.optional_integer().value_or(slots()),
        .scale = args.softmax_scale.value_or(default_scale()),
        .softcap = args.softcap,
    });
  }
};

const Registration<ops::FlashAttnWithKvcache, FlashAttnWithKvcache> registration(backend());

}  // namespace
}  // namespace hotops::cpu
