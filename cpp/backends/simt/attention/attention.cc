#include "backends/simt/attention/attention.h"

#include <algorithm>
#include <bit>

#include "backends/device/workspace.h"

namespace hotops::simt {
namespace {

using attention::count_tokens, attention::divisor_of, attention::is_ragged;
using attention::Description;

// No entry of a table reaches this, read as unsigned, unless it is out of range.
int64_t count_pages(const ops::Attention& plan) {
  if (!plan.page_table) return INT64_MAX;
  return lesser(plan.pages, plan.page_table.dtype == DType::kInt32 ? int64_t{1} << 31 : INT64_MAX);
}

bool has_packed_rows(const Description& plan, const ops::HeadStrides& strides, int64_t size,
                     int64_t Description::OuterAxis::* outer_stride) {
  int64_t steps = size | strides.sequence | strides.token | strides.head;
  for (int i = 0; i < plan.outer_rank; ++i) steps |= plan.outer[i].*outer_stride;
  return size > 0 && strides.element == 1 && steps % (kPackBytes / size_of(strides.dtype)) == 0;
}

// Whether each value is the start of its key, if the two tensors start at one address.
bool values_may_lie_in_keys(const Description& plan) {
  const ops::HeadStrides &key = plan.key, &value = plan.value;
  return plan.value_size <= plan.key_size && plan.heads_per_key == plan.heads_per_value &&
         key.sequence == value.sequence && key.token == value.token &&
         key.element == value.element &&
         (key.head == value.head || plan.heads == plan.heads_per_key) &&
         std::all_of(plan.outer, plan.outer + plan.outer_rank,
                     [](const auto& axis) { return axis.key == axis.value; });
}

bool is_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kPackBytes == 0;
}

}  // namespace

Attention::Attention(const ops::Attention& description) {
  Description& plan = params_.plan;
  plan = {description,
          divisor_of(description.page_size),
          divisor_of(description.heads_per_key),
          divisor_of(description.heads_per_value),
          0,
          0};
  plan.pages = count_pages(description);
  plan_passes();
  if (plan.new_key) plan_appending();
  plan.query_width = size_of(plan.query.dtype);
  plan.cache_width = size_of(plan.key.dtype);
  params_.packed = {
      .query = has_packed_rows(plan, plan.query, plan.key_size, &Description::OuterAxis::query),
      .key = has_packed_rows(plan, plan.key, plan.key_size, &Description::OuterAxis::key),
      .value = has_packed_rows(plan, plan.value, plan.value_size, &Description::OuterAxis::value),
      .out = has_packed_rows(plan, plan.out, plan.value_size, &Description::OuterAxis::out),
  };
  params_.values_lie_in_keys = values_may_lie_in_keys(plan);
}

// A ragged batch that may mix decodes with prefills gets a pass for each, so that the decodes'
// contexts are split and the prefills' tiles are full.
void Attention::plan_passes() {
  using attention::kFewRows, attention::Takes;
  const Description& plan = params_.plan;
  const int64_t group = attention::group_of(plan);
  const int64_t mean = ceil_div(plan.queries, is_ragged(plan) ? greater(plan.sequences, 1) : 1);
  const int64_t longest = plan.queries - plan.sequences + 1;  // if none is empty
  if (!is_ragged(plan) || plan.sequences <= 1 || longest <= 1 || longest * group <= kFewRows) {
    passes_.emplace_back(plan, mean);
  } else {
    const int64_t short_tokens = mean * group <= kFewRows ? mean : 1;
    passes_.emplace_back(plan, longest, Takes::kLong, short_tokens);
    passes_.emplace_back(plan, short_tokens, Takes::kShort, short_tokens);
  }
  for (const auto& pass : passes_) pass_bytes_ = greater(pass_bytes_, pass.workspace_bytes());
}

void Attention::plan_appending() {
  Description& plan = params_.plan;
  const bool rotates = plan.rotary_pairs > 0;
  const int64_t token_size = plan.heads * plan.key_size;
  append_params_.plan = plan;
  append_params_.key_heads = plan.heads / plan.heads_per_key;
  append_params_.jobs = plan.appended + (rotates ? plan.queries : 0);
  const int64_t most_threads = lesser(attention::kMaxAppendThreads, device_limits().max_threads);
  const int64_t elements = rotates ? token_size : append_params_.key_heads * plan.key_size;
  const unsigned threads = std::clamp<int64_t>(elements, attention::kThreads, most_threads);
  append_ = {attention::append_kernel(plan.new_key.dtype),
             static_cast<int>(std::bit_ceil(threads))};
  if (!rotates) return;
  const DType dtype = passes_.front().uses_tensor_cores() ? plan.query.dtype : DType::kFloat32;
  plan.query = append_params_.rotated_strides = {dtype, plan.queries * token_size, token_size,
                                                 plan.key_size, 1};
  rotated_bytes_ = round_up(count_tokens(plan) * token_size * size_of(dtype), kPackBytes);
}

void Attention::run(const ops::AttentionArguments& arguments, void* stream) const {
  const Workspace workspace(rotated_bytes_ + pass_bytes_, stream);
  attention::Params params = params_;
  params.given = {arguments, static_cast<float>(arguments.scale),
                  static_cast<float>(arguments.softcap)};
  if (append_params_.jobs > 0) {
    attention::AppendParams append_params = append_params_;
    append_params.given = params.given;
    append_params.rotated = workspace.data();
    append_(params.plan.sequences * append_params.jobs, stream, append_params);
    if (rotated_bytes_ > 0) params.given.query = workspace.data();
  }
  params.packed.query &= is_aligned(params.given.query);
  params.packed.key &= is_aligned(arguments.key);
  params.packed.value &= is_aligned(arguments.value);
  params.packed.out &= is_aligned(arguments.out);
  params.values_lie_in_keys &= arguments.key == arguments.value;
  for (const auto& pass : passes_) pass.run(params, workspace.data() + rotated_bytes_, stream);
}

}  // namespace hotops::simt
