#include "ops/flash_attn_varlen_func.h"

#include "backends/cpu/attention/attention.h"
#include "backends/cpu/backend.h"

namespace hotops::cpu {
namespace {

class FlashAttnVarlenFunc : public Attention {
 public:
  explicit FlashAttnVarlenFunc(const ops::FlashAttnVarlenFunc::Spec& spec)
      : Attention(attention_of(spec)) {}

  void run(const ops::FlashAttnVarlenFunc::Args& args) const {
    Attention::run({
        .query = args.q,
        .key = args.k,
        .value = args.v,
        .out = args.out,
        .log_sum_exp = args.softmax_lse,
        .slopes = args.alibi_slopes,
        .query_starts = args.cu_seqlens_q,
        .key_starts = args.cu_seqlens_k,
        .page_table = args.block_table,
        .most_queries = args.max_seqlen_q,
        .most_keys = args.max_seqlen_k,
        .scale = args.softmax_scale.value_or(default_scale()),
        .softcap = args.softcap,
    });
  }
};

const Registration<ops::FlashAttnVarlenFunc, FlashAttnVarlenFunc> registration(backend());

}  // namespace
}  // namespace hotops::cpu
