#include <cnnl_extra.h>

#include "call.h"
#include "emulator/work.h"

using namespace emulator::cambricon;

namespace {

struct Attention : Object {
  bool is_causal = false;
  int window_right = -1, most_queries = 0, most_keys = 0;
  float scale = 0;
};

Tensor sequence_of(const Tensor& tokens, const int64_t* start, int most) {
  const int64_t length = start[1] - start[0];
  if (start[0] < 0 || start[1] > tokens.shape[0] || length < 1 || length > most) {
    fault(emulator::Status::kIllegalAddress, "a sequence lies outside its tensor or its limit");
  }
  return tokens.sliced(0, start[0], length);
}

}  // namespace

EMULATED_LIFETIME(FlashAttentionDescriptor, cnnlFlashAttentionDescriptor_t, Attention)

cnnlStatus_t cnnlSetFlashAttentionSlidingWindowSize(cnnlFlashAttentionDescriptor_t desc, int,
                                                    int right, int) {
  return answer([&] { live<Attention>(desc)->window_right = right; });
}

cnnlStatus_t cnnlSetFlashAttentionDescriptor_v2(cnnlFlashAttentionDescriptor_t desc,
                                                cnnlDataType_t compute_type,
                                                cnnlComputationPreference_t preference,
                                                cnnlAttentionMaskMode_t mask,
                                                cnnlAttentionTensorLayout_t, bool is_packed, bool,
                                                bool returns_softmax, int most_queries,
                                                int most_keys, float dropout, float scale) {
  return answer([&] {
    require(compute_type == CNNL_DTYPE_FLOAT && preference == CNNL_COMPUTATION_HIGH_PRECISION &&
                is_packed && !returns_softmax && dropout == 0,
            "only precise, packed inference is emulated");
    require(scale > 0 && scale <= 1, "the scale must lie in (0, 1]");
    const auto how = live<Attention>(desc);
    how->is_causal = mask == CNNL_ATTN_MASK_CAUSAL_TOP_LEFT;
    how->most_queries = most_queries;
    how->most_keys = most_keys;
    how->scale = scale;
  });
}

cnnlStatus_t cnnlGetFlashAttentionForwardWorkspaceSize_v2(
    cnnlHandle_t handle, cnnlFlashAttentionDescriptor_t, cnnlTensorDescriptor_t query,
    cnnlTensorDescriptor_t, cnnlTensorDescriptor_t, cnnlTensorDescriptor_t, cnnlTensorDescriptor_t,
    cnnlTensorDescriptor_t, cnnlTensorDescriptor_t, cnnlTensorDescriptor_t, cnnlTensorDescriptor_t,
    size_t* size) {
  return tell_workspace(handle, query, size);
}

cnnlStatus_t cnnlFlashAttentionForward_v2(cnnlHandle_t handle, cnnlFlashAttentionDescriptor_t desc,
                                          EMULATED_IN(query), EMULATED_IN(key), EMULATED_IN(value),
                                          EMULATED_IN(query_starts), EMULATED_IN(key_starts),
                                          EMULATED_IN(first_option), EMULATED_IN(second_option),
                                          EMULATED_IN(third_option), const size_t*,
                                          EMULATED_WORKSPACE, EMULATED_OUT(dropout_mask),
                                          EMULATED_OUT(log_sum_exp), EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    const auto how = call.use<Attention>(desc);
    require(!first_option_desc && !first_option && !second_option_desc && !second_option &&
                !third_option_desc && !third_option && !dropout_mask_desc && !dropout_mask,
            "no optional tensor is emulated");
    require(how.window_right == (how.is_causal ? 0 : -1), "the window must agree with the mask");
    const Tensor q = call.input(query_desc, query), k = call.input(key_desc, key);
    const Tensor v = call.input(value_desc, value);
    const Tensor q_starts = call.input(query_starts_desc, query_starts);
    const Tensor k_starts = call.input(key_starts_desc, key_starts);
    const Tensor sums = call.output(log_sum_exp_desc, log_sum_exp), out = call.output(y_desc, y);
    require_type(q, {kFloat16, kBFloat16});
    require(q.rank() == 3 && k.rank() == 3 && q.shape[2] <= 256 && q.shape[1] % k.shape[1] == 0,
            "heads must come in groups, and have at most 256 elements");
    require_alike(k, {q.type, {k.shape[0], k.shape[1], q.shape[2]}, {}});
    require_alike(v, k);
    require_alike(out, q);
    require_alike(sums, {kFloat32, {q.shape[1], q.shape[0]}, {}});
    require_alike(q_starts, {kInt32, {k_starts.count()}, {}});
    require_alike(k_starts, q_starts);
    call.workspace(workspace, workspace_size, workspace_for(q));
    call.launch([=] {
      const auto queries = values_of<int64_t>(q_starts), keys = values_of<int64_t>(k_starts);
      scribble(sums.data, sums.span_bytes());
      for (size_t i = 0; i + 1 < queries.size(); ++i) {
        attend(sequence_of(out, &queries[i], how.most_queries),
               sequence_of(q, &queries[i], how.most_queries),
               sequence_of(k, &keys[i], how.most_keys), sequence_of(v, &keys[i], how.most_keys),
               how.scale, how.is_causal ? std::optional<int64_t>(0) : std::nullopt);
      }
    });
  });
}
