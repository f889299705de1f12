#pragma once

// The aclnn operators that hotops uses.

#include <aclnn/acl_meta.h>

// Declares both phases, from the arguments of the first.
#define EMULATED_ACLNN(Name, ...)                                                             \
  aclnnStatus aclnn##Name##GetWorkspaceSize(__VA_ARGS__, uint64_t* workspace_bytes,           \
                                            aclOpExecutor** executor);                        \
  aclnnStatus aclnn##Name(void* workspace, uint64_t workspace_bytes, aclOpExecutor* executor, \
                          aclrtStream stream)

#pragma GCC visibility push(default)
extern "C" {

EMULATED_ACLNN(InplaceCopy, aclTensor* to, const aclTensor* from);
EMULATED_ACLNN(InplaceFillScalar, aclTensor* to, const aclScalar* value);
EMULATED_ACLNN(Arange, const aclScalar* start, const aclScalar* end, const aclScalar* step,
               aclTensor* out);
EMULATED_ACLNN(IndexSelect, const aclTensor* x, int64_t axis, const aclTensor* index,
               aclTensor* out);
EMULATED_ACLNN(InplaceIndexCopy, aclTensor* to, int64_t axis, const aclTensor* index,
               const aclTensor* from);

EMULATED_ACLNN(Add, const aclTensor* a, const aclTensor* b, const aclScalar* alpha, aclTensor* out);
EMULATED_ACLNN(Sub, const aclTensor* a, const aclTensor* b, const aclScalar* alpha, aclTensor* out);
EMULATED_ACLNN(Mul, const aclTensor* a, const aclTensor* b, aclTensor* out);
EMULATED_ACLNN(Div, const aclTensor* a, const aclTensor* b, aclTensor* out);
EMULATED_ACLNN(FloorDivide, const aclTensor* a, const aclTensor* b, aclTensor* out);
EMULATED_ACLNN(BitwiseXorTensor, const aclTensor* a, const aclTensor* b, aclTensor* out);
EMULATED_ACLNN(LtTensor, const aclTensor* a, const aclTensor* b, aclTensor* out);
EMULATED_ACLNN(LeTensor, const aclTensor* a, const aclTensor* b, aclTensor* out);
EMULATED_ACLNN(EqTensor, const aclTensor* a, const aclTensor* b, aclTensor* out);
EMULATED_ACLNN(LogicalAnd, const aclTensor* a, const aclTensor* b, aclTensor* out);
EMULATED_ACLNN(SWhere, const aclTensor* condition, const aclTensor* yes, const aclTensor* no,
               aclTensor* out);

EMULATED_ACLNN(Sigmoid, const aclTensor* x, aclTensor* out);
EMULATED_ACLNN(Silu, const aclTensor* x, aclTensor* out);
EMULATED_ACLNN(Tanh, const aclTensor* x, aclTensor* out);
EMULATED_ACLNN(Exp, const aclTensor* x, aclTensor* out);
EMULATED_ACLNN(Log, const aclTensor* x, aclTensor* out);
EMULATED_ACLNN(GeluV2, const aclTensor* x, int64_t approximation, aclTensor* out);
EMULATED_ACLNN(SwiGlu, const aclTensor* x, int64_t axis, const aclTensor* out);

EMULATED_ACLNN(Softmax, const aclTensor* x, int64_t axis, aclTensor* out);
EMULATED_ACLNN(ReduceSum, const aclTensor* x, const aclIntArray* axes, bool keeps_axes,
               aclDataType type, aclTensor* out);
EMULATED_ACLNN(Amax, const aclTensor* x, const aclIntArray* axes, bool keeps_axes, aclTensor* out);
EMULATED_ACLNN(Cumsum, const aclTensor* x, int64_t axis, aclDataType type, aclTensor* out);
EMULATED_ACLNN(Sort, const aclTensor* x, bool is_stable, int64_t axis, bool descends,
               aclTensor* values, aclTensor* indices);
EMULATED_ACLNN(RmsNorm, const aclTensor* x, const aclTensor* weight, double eps,
               const aclTensor* out, const aclTensor* inverse_rms);
EMULATED_ACLNN(AddRmsNorm, const aclTensor* a, const aclTensor* b, const aclTensor* weight,
               double eps, aclTensor* out, aclTensor* inverse_rms, aclTensor* sum);
EMULATED_ACLNN(LayerNorm, const aclTensor* x, const aclIntArray* shape, const aclTensor* weight,
               const aclTensor* bias, double eps, aclTensor* out, aclTensor* mean,
               aclTensor* inverse_deviation);

EMULATED_ACLNN(Matmul, const aclTensor* a, const aclTensor* b, aclTensor* out, int8_t math);
EMULATED_ACLNN(InplaceAddmm, const aclTensor* c, const aclTensor* a, const aclTensor* b,
               const aclScalar* beta, const aclScalar* alpha, int8_t math);
EMULATED_ACLNN(InplaceBaddbmm, const aclTensor* c, const aclTensor* a, const aclTensor* b,
               const aclScalar* beta, const aclScalar* alpha, int8_t math);

EMULATED_ACLNN(RopeWithSinCosCache, const aclTensor* positions, const aclTensor* query,
               const aclTensor* key, const aclTensor* table, const aclIntArray* sections,
               int64_t head_size, bool is_neox, aclTensor* new_query, aclTensor* new_key);
EMULATED_ACLNN(FusedInferAttentionScoreV3, const aclTensor* query, const aclTensorList* key,
               const aclTensorList* value, const aclTensor* position_bias, const aclTensor* mask,
               const aclIntArray* query_lengths, const aclIntArray* key_lengths,
               const aclTensor* quant1, const aclTensor* quant2, const aclTensor* quant3,
               const aclTensor* quant4, const aclTensor* quant5, const aclTensor* quant6,
               const aclTensor* quant7, const aclTensor* page_table, const aclTensor* query_padding,
               const aclTensor* key_padding, const aclTensor* quant8, const aclTensor* quant9,
               const aclTensor* quant10, const aclTensor* quant11, const aclTensor* key_prefix,
               const aclTensor* value_prefix, const aclIntArray* prefix_length,
               const aclTensor* query_rope, const aclTensor* key_rope, const aclTensor* quant12,
               int64_t heads, double scale, int64_t tokens_before, int64_t tokens_after,
               char* layout, int64_t key_heads, int64_t sparse_mode, int64_t precision,
               int64_t page_size, int64_t quant_mode, bool gives_sums, int64_t key_quant_mode,
               int64_t value_quant_mode, const aclTensor* out, const aclTensor* log_sum_exp);

}  // extern "C"
#pragma GCC visibility pop
