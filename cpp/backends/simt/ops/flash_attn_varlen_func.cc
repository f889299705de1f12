#include "ops/flash_attn_varlen_func.h"

#include "backends/simt/attention/attention.h"
#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

class FlashAttnVarlenFunc : public Attention {
 public:
  explicit FlashAttnVarlenFunc(const ops::FlashAttnVarlenFunc::Spec& spec)
      : Attention(attention_of(spec)) {}

  void run(const ops::FlashAttnVarlenFunc::Args& args) const {
    const attention::Arguments arguments{
        .query = args.q,
        .key = args.k,
        .value = args.v,
        .out = args.out,
        .log_sum_exp = args.softmax_lse,
        .slopes = args.alibi_slopes,
        .query_starts = args.cu_seqlens_q,
        .key_starts = args.cu_seqlens_k,
        .page_table = args.block_table,
        .scale = scale_of(args.softmax_scale),
        .softcap = static_cast<float>(args.softcap),
    };
    Attention::run(arguments, args.stream);
  }
};

const DeviceRegistration<ops::FlashAttnVarlenFunc, FlashAttnVarlenFunc> registration;

}  // namespace
}  // namespace hotops::simt
