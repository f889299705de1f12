#include "schemas/flash_attn_with_kvcache.h"

#include "ops/attention_checks.h"

namespace hotops::ops {
namespace {

using Spec = FlashAttnWithKvcache::Spec;

FlashArguments flash_arguments(const Spec& spec) {
  return {spec.q,      spec.k_cache,     spec.v_cache, spec.block_table, spec.alibi_slopes,
          spec.out,    spec.softmax_lse, spec.sinks,   spec.k_descale,   spec.v_descale,
          spec.causal, spec.window_size};
}

void expect_beside(const Operand& needed, const Operand& given) {
  if (needed || !given) return;
  fail(ErrorKind::kValue, needed.name, " is None, expected a tensor since ", given.name,
       " is given");
}

int64_t appended_tokens(const Spec& spec) { return spec.k ? spec.k.shape[1] : 0; }

void check_new_tokens(const Spec& spec) {
  expect_beside(spec.v, spec.k);
  expect_beside(spec.k, spec.v);
  if (!spec.k) return;
  expect_dtype_of(spec.k, spec.q);
  expect_axes(spec.k, 4, "batch, new, kv_heads, head_size");
  expect_shape(spec.k, {spec.q.shape[0], spec.k.shape[1], spec.k_cache.shape[2], spec.q.shape[3]});
  expect_values_for(spec.v, spec.k);
  expect_length(spec.v, -1, spec.v_cache.shape[-1], spec.v_cache);
  const int64_t slots = slots_in(spec.k_cache, spec.block_table);
  if (appended_tokens(spec) <= slots) return;
  refuse_shape(spec.k, "at most the ", slots, " tokens that a sequence has room for");
}

void check_rotary(const Spec& spec) {
  const Operand& cosines = spec.rotary_cos;
  expect_beside(spec.rotary_sin, cosines);
  expect_beside(cosines, spec.rotary_sin);
  expect_beside(spec.k, cosines);
  if (!cosines) return;
  if (cosines.dtype != DType::kFloat32 && cosines.dtype != spec.q.dtype) {
    refuse_dtype(cosines, "float32 or the dtype of ", spec.q.name);
  }
  expect_axes(cosines, 2, "max_positions, rotary_dim / 2");
  if (cosines.shape[1] > spec.q.shape[3] / 2) {
    refuse_shape(cosines, "at most ", spec.q.shape[3] / 2, " columns, half the head size");
  }
  expect_same_type_and_shape(spec.rotary_sin, cosines);
}

}  // namespace

void FlashAttnWithKvcache::check(const Spec& spec) {
  expect_axes(spec.q, 4, "batch, queries, heads, head_size");
  expect_axes(spec.k_cache, 4,
              spec.block_table ? "blocks, block_size, kv_heads, head_size"
                               : "cache_batch, max_keys, kv_heads, head_size");
  expect_heads(spec.q, spec.k_cache, spec.v_cache);
  const int64_t sequences = spec.q.shape[0];
  expect_index_vector(spec.cache_seqlens, sequences);
  expect_index_vector(spec.cache_batch_idx, sequences);
  expect_index_vector(spec.cache_leftpad, sequences);
  expect_block_table(spec.block_table,
                     spec.cache_batch_idx ? std::nullopt : std::optional(sequences));
  if (!spec.block_table && !spec.cache_batch_idx && spec.k_cache.shape[0] < sequences) {
    refuse_shape(spec.k_cache, "a row for each of the ", sequences, " sequences of ", spec.q.name);
  }
  check_new_tokens(spec);
  check_rotary(spec);
  check_flash_options(flash_arguments(spec), sequences);
}

void FlashAttnWithKvcache::check(const Spec& spec, const Numbers& numbers) {
  expect_softcap(numbers.softcap);
  if (spec.cache_seqlens) return;
  if (!numbers.cache_seqlens) {
    if (!spec.k) return;
    fail(ErrorKind::kValue, "'cache_seqlens' is None, expected the lengths at which to append ",
         spec.k.name);
  }
  const int64_t slots = slots_in(spec.k_cache, spec.block_table), appended = appended_tokens(spec);
  const int64_t cached = numbers.cache_seqlens.integer;
  if (cached >= 0 && cached <= slots - appended) return;
  fail(ErrorKind::kValue, "'cache_seqlens' is ", cached, ", expected 0 to ", slots - appended,
       ": the cache has ", slots, " slots and ", appended, " tokens are appended");
}

Attention attention_of(const Spec& spec) {
  Attention attention = describe_flash(flash_arguments(spec));
  attention.lengths = Attention::Lengths::kCached;
  attention.sequences = spec.q.shape[0];
  attention.rows = (spec.block_table ? spec.block_table : spec.k_cache).shape[0];
  attention.cached = index_strides(spec.cache_seqlens);
  attention.left_padding = index_strides(spec.cache_leftpad);
  attention.cache_rows = index_strides(spec.cache_batch_idx);
  attention.appended = appended_tokens(spec);
  attention.new_key = head_strides(spec.k);
  attention.new_value = head_strides(spec.v);
  if (spec.rotary_cos) {
    const auto table_strides = [](const Operand& table) {
      return HeadStrides{table.dtype, 0, table.strides[0], 0, table.strides[1]};
    };
    attention.rotates_neighbours = spec.rotary_interleaved;
    attention.rotary_rows = spec.rotary_cos.shape[0];
    attention.rotary_pairs = spec.rotary_cos.shape[1];
    attention.cosines = table_strides(spec.rotary_cos);
    attention.sines = table_strides(spec.rotary_sin);
  }
  return attention;
}

AttentionArguments arguments_of(const FlashAttnWithKvcache::Args& args,
                                const Attention& attention) {
  AttentionArguments arguments;
  arguments.query = args.q;
  arguments.key = args.k_cache;
  arguments.value = args.v_cache;
  arguments.out = args.out;
  arguments.log_sum_exp = args.softmax_lse;
  arguments.slopes = args.alibi_slopes;
  arguments.cached = args.cache_seqlens.data;
  arguments.left_padding = args.cache_leftpad;
  arguments.cache_rows = args.cache_batch_idx;
  arguments.page_table = args.block_table;
  arguments.new_key = args.k;
  arguments.new_value = args.v;
  arguments.cosines = args.rotary_cos;
  arguments.sines = args.rotary_sin;
  arguments.all_cached = args.cache_seqlens.number.optional_integer().value_or(attention.slots);
  arguments.sinks = args.sinks;
  arguments.key_scales = args.k_descale;
  arguments.value_scales = args.v_descale;
  arguments.scale = scale_or_default(args.softmax_scale, attention);
  arguments.softcap = args.softcap;
  return arguments;
}

}  // namespace hotops::ops
