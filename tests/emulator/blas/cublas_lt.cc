#include <cublasLt.h>

#include <algorithm>
#include <cstring>

#include "emulator/work.h"

using namespace emulator::blas;

struct cublasLtContext {
  int device;
};

namespace {

template <class Field>
cublasStatus_t assign(Field& field, const void* value, size_t bytes) {
  if (value == nullptr || bytes != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

uintptr_t alignment_of(const void* address) {
  return uintptr_t{1} << __builtin_ctzll(reinterpret_cast<uintptr_t>(address) | 256);
}

bool has_bias(cublasLtMatmulDesc_t operation) {
  return operation->epilogue == CUBLASLT_EPILOGUE_BIAS;
}

// Fills in all of `gemm` that the descriptors say, and checks it.
cublasStatus_t describe(Gemm& gemm, cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                        cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                        cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d) {
  if (handle == nullptr || handle->device != emulator::current_device()) {
    return CUBLAS_STATUS_NOT_INITIALIZED;
  }
  if (a->batch != d->batch || b->batch != d->batch || c->batch != d->batch) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  gemm = {operation->op_a == CUBLAS_OP_T,
          operation->op_b == CUBLAS_OP_T,
          a->matrix,
          b->matrix,
          c->matrix,
          d->matrix,
          d->batch,
          arithmetic_of(operation->compute),
          nullptr,
          nullptr};
  return status_of(check_shapes(gemm));
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext{emulator::current_device()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit(cublasLtMatrixLayout_t layout, cudaDataType_t type,
                                        uint64_t rows, uint64_t columns, int64_t leading) {
  *layout = {{nullptr, type_of(type), static_cast<int64_t>(rows), static_cast<int64_t>(columns),
              leading, 0},
             1};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescInit(cublasLtMatmulDesc_t operation, cublasComputeType_t compute,
                                      cudaDataType_t scale_type) {
  *operation = {compute, CUBLAS_OP_N, CUBLAS_OP_N, CUBLASLT_EPILOGUE_DEFAULT, nullptr};
  const bool suits = scale_type == (compute == CUBLAS_COMPUTE_16F ? CUDA_R_16F : CUDA_R_32F);
  return suits ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulPreferenceInit(cublasLtMatmulPreference_t wishes) {
  *wishes = {{256, 256, 256, 256}, 0, CUBLASLT_REDUCTION_SCHEME_MASK};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(layout->batch, value, bytes);
  return assign(layout->matrix.batch_stride, value, bytes);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) return assign(operation->op_a, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_TRANSB) return assign(operation->op_b, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(operation->epilogue, value, bytes);
  return assign(operation->bias, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t wishes,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    return assign(wishes->workspace_bytes, value, bytes);
  }
  if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
    return assign(wishes->reductions, value, bytes);
  }
  return assign(wishes->alignments[name], value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  *found = 0;
  if (wanted <= 0) return CUBLAS_STATUS_INVALID_VALUE;
  Gemm gemm;
  if (const cublasStatus_t status = describe(gemm, handle, operation, a, b, c, d)) return status;
  // A real heuristic may also find nothing for an epilogue.
  if (has_bias(operation) && gemm.d.rows == 1) return CUBLAS_STATUS_SUCCESS;
  results[0] = {
      {*wishes, alignment_of(operation->bias)}, wishes->workspace_bytes, CUBLAS_STATUS_SUCCESS};
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  Gemm gemm;
  const cublasStatus_t status =
      describe(gemm, handle, operation, a_layout, b_layout, c_layout, d_layout);
  if (status != CUBLAS_STATUS_SUCCESS) return status;
  const cublasLtMatmulPreferenceOpaque_t& liberties = algorithm->liberties;
  const void* const addresses[] = {a, b, c, d};
  const auto is_aligned = [](const void* address, uint32_t bytes) {
    return alignment_of(address) >= bytes;
  };
  if (!std::ranges::equal(addresses, liberties.alignments, is_aligned)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  if (workspace_bytes < liberties.workspace_bytes) return CUBLAS_STATUS_INVALID_VALUE;
  if (has_bias(operation)) {
    gemm.bias = operation->bias;
    if (gemm.bias == nullptr || gemm.bias == d) return CUBLAS_STATUS_INVALID_VALUE;
    if (alignment_of(gemm.bias) < algorithm->bias_alignment) return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  gemm.a.data = a;
  gemm.b.data = b;
  gemm.c.data = c;
  gemm.d.data = d;
  gemm.alpha = alpha;
  gemm.beta = beta;
  gemm.allows_narrow_reduction =
      (liberties.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) != 0;
  gemm.workspace = workspace;
  gemm.workspace_bytes = workspace_bytes;
  return status_of(submit(gemm, stream));
}
