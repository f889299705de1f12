#pragma once

// The part of CNNL 2 that hotops calls. The names and the order of the arguments are those of
// public callers, which docs/cambricon.md lists. The integer types and the constants' values are
// guesses.

#include <cstddef>
#include <cstdint>

#include "cnrt.h"

#define CNNL_MAJOR 2

#pragma GCC visibility push(default)
extern "C" {

enum cnnlStatus_t {
  CNNL_STATUS_SUCCESS,
  CNNL_STATUS_NOT_INITIALIZED,
  CNNL_STATUS_ALLOC_FAILED,
  CNNL_STATUS_BAD_PARAM,
  CNNL_STATUS_EXECUTION_FAILED,
  CNNL_STATUS_NOT_SUPPORTED,
};

enum cnnlDataType_t {
  CNNL_DTYPE_INVALID,
  CNNL_DTYPE_BOOL,
  CNNL_DTYPE_UINT8,
  CNNL_DTYPE_INT8,
  CNNL_DTYPE_INT16,
  CNNL_DTYPE_INT32,
  CNNL_DTYPE_INT64,
  CNNL_DTYPE_HALF,
  CNNL_DTYPE_BFLOAT16,
  CNNL_DTYPE_FLOAT,
  CNNL_DTYPE_DOUBLE,
};

#define EMULATED_CAST(from, to) \
  CNNL_CAST_##from##_TO_##to = CNNL_DTYPE_##from * 16 + CNNL_DTYPE_##to
enum cnnlCastDataType_t {
  EMULATED_CAST(FLOAT, HALF),
  EMULATED_CAST(FLOAT, BFLOAT16),
  EMULATED_CAST(FLOAT, DOUBLE),
  EMULATED_CAST(FLOAT, INT32),
  EMULATED_CAST(HALF, FLOAT),
  EMULATED_CAST(BFLOAT16, FLOAT),
  EMULATED_CAST(DOUBLE, FLOAT),
  EMULATED_CAST(INT64, FLOAT),
  EMULATED_CAST(INT64, INT32),
  EMULATED_CAST(INT32, FLOAT),
  EMULATED_CAST(INT32, INT64),
  EMULATED_CAST(INT16, FLOAT),
  EMULATED_CAST(INT16, INT32),
  EMULATED_CAST(INT8, FLOAT),
  EMULATED_CAST(INT8, INT32),
  EMULATED_CAST(UINT8, FLOAT),
  EMULATED_CAST(UINT8, INT32),
  EMULATED_CAST(BOOL, FLOAT),
  EMULATED_CAST(BOOL, INT32),
};
#undef EMULATED_CAST

enum cnnlTensorLayout_t { CNNL_LAYOUT_ARRAY };
enum cnnlPointerMode_t { CNNL_POINTER_MODE_HOST };
enum cnnlNanPropagation_t { CNNL_NOT_PROPAGATE_NAN, CNNL_PROPAGATE_NAN };
enum cnnlComputationPreference_t { CNNL_COMPUTATION_FAST, CNNL_COMPUTATION_HIGH_PRECISION };

using cnnlHandle_t = struct cnnlContext*;
const char* cnnlGetErrorString(cnnlStatus_t status);
cnnlStatus_t cnnlCreate(cnnlHandle_t* handle);
cnnlStatus_t cnnlSetQueue(cnnlHandle_t handle, cnrtQueue_t queue);

#define EMULATED_OBJECT(name)                            \
  using cnnl##name##_t = struct cnnl##name##Struct*;     \
  cnnlStatus_t cnnlCreate##name(cnnl##name##_t* object); \
  cnnlStatus_t cnnlDestroy##name(cnnl##name##_t object)
// The pairs that most calls are made of.
#define EMULATED_IN(name) cnnlTensorDescriptor_t name##_desc, const void *name
#define EMULATED_OUT(name) cnnlTensorDescriptor_t name##_desc, void *name
#define EMULATED_WORKSPACE void *workspace, size_t workspace_size

EMULATED_OBJECT(TensorDescriptor);
cnnlStatus_t cnnlSetTensorDescriptorEx_v2(cnnlTensorDescriptor_t desc, cnnlTensorLayout_t layout,
                                          cnnlDataType_t dtype, int rank, const int64_t* shape,
                                          const int64_t* strides);

// Moving and making elements.

cnnlStatus_t cnnlGetCopyWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t x,
                                      cnnlTensorDescriptor_t y, size_t* size);
cnnlStatus_t cnnlCopy_v2(cnnlHandle_t handle, EMULATED_IN(x), EMULATED_OUT(y), EMULATED_WORKSPACE);
cnnlStatus_t cnnlCastDataType(cnnlHandle_t handle, EMULATED_IN(x), cnnlCastDataType_t cast,
                              EMULATED_OUT(y));
cnnlStatus_t cnnlFill_v3(cnnlHandle_t handle, cnnlPointerMode_t mode, const void* value,
                         EMULATED_OUT(y));
cnnlStatus_t cnnlArange_v3(cnnlHandle_t handle, const void* start, const void* step,
                           EMULATED_OUT(y));
cnnlStatus_t cnnlIndexSelect(cnnlHandle_t handle, int axis, EMULATED_IN(x), EMULATED_IN(index),
                             EMULATED_OUT(y));
cnnlStatus_t cnnlGetIndexCopyWorkspaceSize_v2(cnnlHandle_t handle, int axis,
                                              cnnlTensorDescriptor_t x,
                                              cnnlTensorDescriptor_t source,
                                              cnnlTensorDescriptor_t index,
                                              cnnlTensorDescriptor_t y, size_t* size);
cnnlStatus_t cnnlIndexCopy(cnnlHandle_t handle, int axis, bool deterministic, EMULATED_IN(x),
                           EMULATED_IN(source), EMULATED_IN(index), EMULATED_WORKSPACE,
                           EMULATED_OUT(y));

// Element by element.

EMULATED_OBJECT(OpTensorDescriptor);
enum cnnlOpTensorDesc_t { CNNL_OP_TENSOR_ADD, CNNL_OP_TENSOR_MUL };
cnnlStatus_t cnnlSetOpTensorDescriptor(cnnlOpTensorDescriptor_t desc, cnnlOpTensorDesc_t operation,
                                       cnnlDataType_t compute_type, cnnlNanPropagation_t nan);
cnnlStatus_t cnnlGetOpTensorWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t a,
                                          cnnlTensorDescriptor_t b, cnnlTensorDescriptor_t y,
                                          size_t* size);
cnnlStatus_t cnnlOpTensor(cnnlHandle_t handle, cnnlOpTensorDescriptor_t desc, const void* alpha1,
                          EMULATED_IN(a), const void* alpha2, EMULATED_IN(b), EMULATED_WORKSPACE,
                          const void* beta, EMULATED_OUT(y));

EMULATED_OBJECT(DivDescriptor);
enum cnnlDivMode_t { CNNL_DIV_TRUE, CNNL_DIV_TRUNC, CNNL_DIV_FLOOR };
enum cnnlDivDescAttribute_t { CNNL_DIV_MODE };
cnnlStatus_t cnnlSetDivDescAttr(cnnlDivDescriptor_t desc, cnnlDivDescAttribute_t attribute,
                                const void* value, size_t size);
cnnlStatus_t cnnlGetDivWorkspaceSize_v2(cnnlHandle_t handle, cnnlDivDescriptor_t desc,
                                        cnnlTensorDescriptor_t a, cnnlTensorDescriptor_t b,
                                        cnnlTensorDescriptor_t y, size_t* size);
cnnlStatus_t cnnlDiv_v3(cnnlHandle_t handle, cnnlDivDescriptor_t desc, EMULATED_IN(a),
                        EMULATED_IN(b), EMULATED_WORKSPACE, EMULATED_OUT(y));

enum cnnlBitComputeOp_t { CNNL_CYCLE_BXOR_OP };
cnnlStatus_t cnnlGetBitComputeWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t a,
                                            cnnlTensorDescriptor_t b, cnnlTensorDescriptor_t y,
                                            size_t* size);
cnnlStatus_t cnnlBitCompute_v2(cnnlHandle_t handle, cnnlBitComputeOp_t operation, EMULATED_IN(a),
                               EMULATED_IN(b), EMULATED_OUT(y), EMULATED_WORKSPACE);

enum cnnlLogicOp_t { CNNL_LOGIC_OP_EQ, CNNL_LOGIC_OP_LT, CNNL_LOGIC_OP_LE, CNNL_LOGIC_OP_AND };
cnnlStatus_t cnnlGetLogicOpWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t a,
                                         cnnlTensorDescriptor_t b, cnnlTensorDescriptor_t y,
                                         size_t* size);
cnnlStatus_t cnnlLogicOp(cnnlHandle_t handle, cnnlLogicOp_t operation, EMULATED_IN(a),
                         EMULATED_IN(b), EMULATED_WORKSPACE, EMULATED_OUT(y));

cnnlStatus_t cnnlGetSelectV2WorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t condition,
                                          cnnlTensorDescriptor_t a, cnnlTensorDescriptor_t b,
                                          size_t* size);
cnnlStatus_t cnnlSelectV2(cnnlHandle_t handle, EMULATED_IN(condition), EMULATED_IN(a),
                          EMULATED_IN(b), EMULATED_WORKSPACE, EMULATED_OUT(y));

EMULATED_OBJECT(ActivationDescriptor);
enum cnnlActivationMode_t {
  CNNL_ACTIVATION_SIGMOID,
  CNNL_ACTIVATION_TANH,
  CNNL_ACTIVATION_SILU,
  CNNL_ACTIVATION_GELU,
};
enum cnnlActivationDescAttribute_t {
  CNNL_ACTIVATION_MODE,
  CNNL_ACTIVATION_PREFERENCE,
  CNNL_ACTIVATION_NAN_PROP,
  CNNL_ACTIVATION_APPROXIMATE,
};
cnnlStatus_t cnnlSetActivationDescAttr(cnnlActivationDescriptor_t desc,
                                       cnnlActivationDescAttribute_t attribute, const void* value,
                                       size_t size);
cnnlStatus_t cnnlActivationForward(cnnlHandle_t handle, cnnlActivationDescriptor_t desc,
                                   const void* alpha, EMULATED_IN(x), const void* beta,
                                   EMULATED_OUT(y));

cnnlStatus_t cnnlExp(cnnlHandle_t handle, EMULATED_IN(x), EMULATED_OUT(y));

enum cnnlLogBase_t { CNNL_LOG_E };
cnnlStatus_t cnnlLog(cnnlHandle_t handle, cnnlLogBase_t base, EMULATED_IN(x), EMULATED_OUT(y));

// Along an axis.

enum cnnlSoftmaxAlgorithm_t { CNNL_SOFTMAX_ACCURATE };
enum cnnlSoftmaxMode_t { CNNL_SOFTMAX_MODE_LOW_DIMENSION };
cnnlStatus_t cnnlSoftmaxForward(cnnlHandle_t handle, cnnlSoftmaxAlgorithm_t algorithm,
                                cnnlSoftmaxMode_t mode, const void* alpha, EMULATED_IN(x),
                                const void* beta, EMULATED_OUT(y));

using cnnlNormDescriptor_t = struct cnnlNormStruct*;
cnnlStatus_t cnnlCreateNormDesc(cnnlNormDescriptor_t* desc);
cnnlStatus_t cnnlDestroyNormDesc(cnnlNormDescriptor_t desc);
cnnlStatus_t cnnlGetRmsNormOpWorkspaceSize(cnnlHandle_t handle, int axis, cnnlTensorDescriptor_t x,
                                           size_t* size);
cnnlStatus_t cnnlRmsNormForward_v2(cnnlHandle_t handle, int axis, float eps,
                                   cnnlNormDescriptor_t desc, EMULATED_IN(x), EMULATED_IN(weight),
                                   const void* bias, EMULATED_WORKSPACE, EMULATED_OUT(y),
                                   EMULATED_OUT(saved));
cnnlStatus_t cnnlGetLayerNormOpWorkspaceSize(cnnlHandle_t handle, int axis,
                                             cnnlTensorDescriptor_t x, size_t* size);
cnnlStatus_t cnnlLayerNormForward_v2(cnnlHandle_t handle, cnnlNormDescriptor_t desc, EMULATED_IN(x),
                                     int axis, EMULATED_IN(weight), const void* bias, float eps,
                                     EMULATED_WORKSPACE, EMULATED_OUT(y), EMULATED_OUT(mean),
                                     void* inverse_deviation);

EMULATED_OBJECT(ReduceDescriptor);
enum cnnlReduceOp_t { CNNL_REDUCE_ADD, CNNL_REDUCE_MAX };
enum cnnlReduceIndices_t { CNNL_REDUCE_NO_INDICES };
enum cnnlIndicesType_t { CNNL_64BIT_INDICES };
cnnlStatus_t cnnlSetReduceDescriptor_v2(cnnlReduceDescriptor_t desc, int* axes, int count,
                                        cnnlReduceOp_t operation, cnnlDataType_t compute_type,
                                        cnnlNanPropagation_t nan, cnnlReduceIndices_t indices,
                                        cnnlIndicesType_t indices_type, float p);
cnnlStatus_t cnnlGetReduceOpWorkspaceSize_v2(cnnlHandle_t handle, cnnlTensorDescriptor_t x,
                                             cnnlTensorDescriptor_t y,
                                             cnnlTensorDescriptor_t indices,
                                             cnnlReduceDescriptor_t desc, size_t* size);
cnnlStatus_t cnnlReduce_v2(cnnlHandle_t handle, cnnlReduceDescriptor_t desc, EMULATED_IN(x),
                           const void* alpha, const void* beta, EMULATED_WORKSPACE, EMULATED_OUT(y),
                           EMULATED_OUT(indices));

cnnlStatus_t cnnlGetCumsumWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t x, int axis,
                                        size_t* size);
cnnlStatus_t cnnlCumsum_v2(cnnlHandle_t handle, EMULATED_IN(x), int axis, bool exclusive,
                           bool reverse, cnnlNanPropagation_t nan, EMULATED_OUT(y),
                           EMULATED_WORKSPACE);

cnnlStatus_t cnnlGetTopKTensorWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t x, int k,
                                            int axis, bool largest, cnnlTensorDescriptor_t values,
                                            cnnlTensorDescriptor_t indices, size_t* size);
cnnlStatus_t cnnlTopKTensor_v3(cnnlHandle_t handle, EMULATED_IN(x), int k, int axis, bool largest,
                               bool sorted, bool stable, EMULATED_WORKSPACE, EMULATED_OUT(values),
                               EMULATED_OUT(indices));

// Products.

EMULATED_OBJECT(StrideBatchMatMulDescriptor);
EMULATED_OBJECT(StrideBatchMatMulAlgo);
EMULATED_OBJECT(StrideBatchMatMulHeuristicResult);
using cnnlMatMulPrefer_t = struct cnnlMatMulPrefer*;
enum cnnlStrideBatchMatMulDescAttribute_t {
  CNNL_STRIDE_BMM_COMPUTE_TYPE,
  CNNL_STRIDE_BMM_ALLOW_TF32
};
cnnlStatus_t cnnlSetStrideBatchMatMulDescAttr(cnnlStrideBatchMatMulDescriptor_t desc,
                                              cnnlStrideBatchMatMulDescAttribute_t attribute,
                                              const void* value, size_t size);
cnnlStatus_t cnnlGetStrideBatchMatMulAlgoHeuristic_v2(
    cnnlHandle_t handle, cnnlStrideBatchMatMulDescriptor_t desc, cnnlTensorDescriptor_t a,
    cnnlTensorDescriptor_t b, cnnlTensorDescriptor_t c, cnnlTensorDescriptor_t y, bool transposes_a,
    bool transposes_b, const void* alpha, const void* beta, int m, int n, int k, int lda, int ldb,
    int ldc, int ldy, const int* batch, const int64_t* a_stride, const int64_t* b_stride,
    const int64_t* c_stride, const int64_t* y_stride, cnnlMatMulPrefer_t /*preference*/,
    int requested, cnnlStrideBatchMatMulHeuristicResult_t* results, int* count);
cnnlStatus_t cnnlGetStrideBatchMatMulHeuristicResult(cnnlStrideBatchMatMulHeuristicResult_t result,
                                                     cnnlStrideBatchMatMulAlgo_t* algorithm,
                                                     size_t* size);
cnnlStatus_t cnnlStrideBatchMatMul_v3(cnnlHandle_t handle, cnnlStrideBatchMatMulDescriptor_t desc,
                                      cnnlStrideBatchMatMulAlgo_t algorithm, bool transposes_a,
                                      bool transposes_b, int m, int n, int k, const int* batch,
                                      const void* alpha, EMULATED_IN(a), int lda,
                                      const int64_t* a_stride, EMULATED_IN(b), int ldb,
                                      const int64_t* b_stride, const void* beta, EMULATED_IN(c),
                                      int ldc, const int64_t* c_stride, EMULATED_WORKSPACE,
                                      EMULATED_OUT(y), int ldy, const int64_t* y_stride);

}  // extern "C"
#pragma GCC visibility pop
