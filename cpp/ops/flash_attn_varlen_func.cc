#include "schemas/flash_attn_varlen_func.h"

#include "ops/attention_checks.h"

namespace hotops::ops {
namespace {

FlashArguments flash_arguments(const FlashAttnVarlenFunc::Spec& spec) {
  return {spec.q,      spec.k,           spec.v,     spec.block_table, spec.alibi_slopes,
          spec.out,    spec.softmax_lse, spec.sinks, spec.k_descale,   spec.v_descale,
          spec.causal, spec.window_size};
}

}  // namespace

void FlashAttnVarlenFunc::check(const Spec& spec) {
  expect_axes(spec.q, 3, "total_q, heads, head_size");
  if (spec.block_table) {
    expect_axes(spec.k, 4, "blocks, block_size, kv_heads, head_size");
  } else {
    expect_axes(spec.k, 3, "total_k, kv_heads, head_size");
  }
  expect_heads(spec.q, spec.k, spec.v);
  expect_index_vector(spec.cu_seqlens_q, std::nullopt);
  const int64_t sequences = spec.cu_seqlens_q.shape[0] - 1;
  expect_index_vector(spec.cu_seqlens_k, sequences + 1);
  expect_block_table(spec.block_table, sequences);
  check_flash_options(flash_arguments(spec), sequences);
}

void FlashAttnVarlenFunc::check(const Spec&, const Numbers& numbers) {
  expect_no_dropout(numbers.dropout_p);
  expect_softcap(numbers.softcap);
}

Attention attention_of(const FlashAttnVarlenFunc::Spec& spec) {
  Attention attention = describe_flash(flash_arguments(spec));
  attention.lengths = Attention::Lengths::kCumulative;
  attention.sequences = attention.rows = spec.cu_seqlens_q.shape[0] - 1;
  attention.query_starts = index_strides(spec.cu_seqlens_q);
  attention.key_starts = index_strides(spec.cu_seqlens_k);
  return attention;
}

AttentionArguments arguments_of(const FlashAttnVarlenFunc::Args& args, const Attention& attention) {
  AttentionArguments arguments;
  arguments.query = args.q;
  arguments.key = args.k;
  arguments.value = args.v;
  arguments.out = args.out;
  arguments.log_sum_exp = args.softmax_lse;
  arguments.slopes = args.alibi_slopes;
  arguments.query_starts = args.cu_seqlens_q;
  arguments.key_starts = args.cu_seqlens_k;
  arguments.page_table = args.block_table;
  arguments.most_queries = args.max_seqlen_q;
  arguments.most_keys = args.max_seqlen_k;
  arguments.sinks = args.sinks;
  arguments.key_scales = args.k_descale;
  arguments.value_scales = args.v_descale;
  arguments.scale = scale_or_default(args.softmax_scale, attention);
  arguments.softcap = args.softcap;
  return arguments;
}

}  // namespace hotops::ops
