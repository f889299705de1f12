#pragma once

// The part of CNNL Extra 2 that hotops calls, known as cnnl.h is.

#include "cnnl.h"

#pragma GCC visibility push(default)
extern "C" {

EMULATED_OBJECT(FlashAttentionDescriptor);
enum cnnlAttentionMaskMode_t { CNNL_ATTN_MASK_NONE, CNNL_ATTN_MASK_CAUSAL_TOP_LEFT };
enum cnnlAttentionTensorLayout_t { CNNL_ATTN_TENSOR_LAYOUT_PACKED };

cnnlStatus_t cnnlSetFlashAttentionSlidingWindowSize(cnnlFlashAttentionDescriptor_t desc, int left,
                                                    int right, int dilation);
cnnlStatus_t cnnlSetFlashAttentionDescriptor_v2(
    cnnlFlashAttentionDescriptor_t desc, cnnlDataType_t compute_type,
    cnnlComputationPreference_t preference, cnnlAttentionMaskMode_t mask,
    cnnlAttentionTensorLayout_t layout, bool is_packed, bool zeroes_out, bool returns_softmax,
    int most_queries, int most_keys, float dropout, float scale);
cnnlStatus_t cnnlGetFlashAttentionForwardWorkspaceSize_v2(
    cnnlHandle_t handle, cnnlFlashAttentionDescriptor_t desc, cnnlTensorDescriptor_t query,
    cnnlTensorDescriptor_t key, cnnlTensorDescriptor_t value, cnnlTensorDescriptor_t query_starts,
    cnnlTensorDescriptor_t key_starts, cnnlTensorDescriptor_t first_option,
    cnnlTensorDescriptor_t second_option, cnnlTensorDescriptor_t third_option,
    cnnlTensorDescriptor_t log_sum_exp, size_t* size);
cnnlStatus_t cnnlFlashAttentionForward_v2(cnnlHandle_t handle, cnnlFlashAttentionDescriptor_t desc,
                                          EMULATED_IN(query), EMULATED_IN(key), EMULATED_IN(value),
                                          EMULATED_IN(query_starts), EMULATED_IN(key_starts),
                                          EMULATED_IN(first_option), EMULATED_IN(second_option),
                                          EMULATED_IN(third_option), const size_t* random_state,
                                          EMULATED_WORKSPACE, EMULATED_OUT(dropout_mask),
                                          EMULATED_OUT(log_sum_exp), EMULATED_OUT(y));

}  // extern "C"
#pragma GCC visibility pop
