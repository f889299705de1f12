#include "backends/nvidia/product/cublas_lt.h"

#include <cublasLt.h>

#include <mutex>

#include "backends/simt/product/blas_call.h"
#include "backends/simt/product/blas_names.h"

namespace hotops::simt::product {
namespace {

constexpr const char* kPlanning = "plan a product with cuBLASLt";

// It holds no stream or workspace, so threads share it. It outlives calls made during exit.
cublasLtHandle_t handle_of_current_device() {
  static std::mutex mutex;
  static cublasLtHandle_t* const handles = new cublasLtHandle_t[device_count()]{};
  const std::scoped_lock lock(mutex);
  cublasLtHandle_t& handle = handles[current_device()];
  if (handle == nullptr) {
    cublasLtHandle_t created = nullptr;
    check(cublasLtCreate(&created), "start cuBLASLt");
    handle = created;
  }
  return handle;
}

template <class Value>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name, Value value) {
  check(cublasLtMatmulDescSetAttribute(operation, name, &value, sizeof value), kPlanning);
}

template <class Value>
void set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name, Value value) {
  check(cublasLtMatrixLayoutSetAttribute(layout, name, &value, sizeof value), kPlanning);
}

template <class Value>
void set(cublasLtMatmulPreference_t wishes, cublasLtMatmulPreferenceAttributes_t name,
         Value value) {
  check(cublasLtMatmulPreferenceSetAttribute(wishes, name, &value, sizeof value), kPlanning);
}

class LtMatmul final : public Step {
 public:
  explicit LtMatmul(const BlasCall& call) : call_(call), handle_(handle_of_current_device()) {
    describe(&left_, call.left, call.m, call.k);
    describe(&right_, call.right, call.k, call.n);
    describe(&out_, call.out, call.m, call.n);
    // The heuristic reads only the alignment of the bias from its address.
    describe(&operation_, reinterpret_cast<const void*>(uintptr_t{kWidestAlignment}));
  }

  cublasStatus_t choose_algorithm() {
    cublasLtMatmulPreferenceOpaque_t wishes;
    check(cublasLtMatmulPreferenceInit(&wishes), kPlanning);
    set<uint64_t>(&wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, blas_scratch_bytes(call_));
    set<uint32_t>(&wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    set<uint32_t>(&wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, call_.left.alignment);
    set<uint32_t>(&wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, call_.right.alignment);
    set<uint32_t>(&wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, call_.out.alignment);
    set<uint32_t>(&wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, call_.out.alignment);
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        handle_, &operation_, &left_, &right_, &out_, &out_, &wishes, 1, &best, &found);
    if (status != CUBLAS_STATUS_SUCCESS) return status;
    if (found == 0) return CUBLAS_STATUS_NOT_SUPPORTED;
    algorithm_ = best.algo;
    scratch_bytes_ = static_cast<int64_t>(best.workspaceSize);
    return best.state;
  }

  void run(const Arguments& given, std::byte* scratch) const override {
    if (!call_.has_bias) return multiply(&operation_, given, given.beta, scratch);
    // The descriptor holds the address of the bias, which a plan that threads share must not.
    cublasLtMatmulDescOpaque_t with_bias;
    describe(&with_bias, given.data[kC]);
    multiply(&with_bias, given, 0, scratch);
  }

 private:
  void describe(cublasLtMatrixLayout_t layout, const BlasCall::Matrix& matrix, int rows,
                int columns) const {
    if (matrix.is_transposed) std::swap(rows, columns);
    check(cublasLtMatrixLayoutInit(layout, blas_type(matrix.dtype), rows, columns, matrix.leading),
          kPlanning);
    if (call_.batch == 1) return;
    set<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, call_.batch);
    set<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  }

  void describe(cublasLtMatmulDesc_t operation, const void* bias) const {
    check(cublasLtMatmulDescInit(operation, kBlasComputeType, CUDA_R_32F), kPlanning);
    set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA, blas_operation(call_.left.is_transposed));
    set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB, blas_operation(call_.right.is_transposed));
    if (!call_.has_bias) return;
    set<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }

  void multiply(cublasLtMatmulDesc_t operation, const Arguments& given, float beta,
                std::byte* scratch) const {
    void* const out = given.data[kOut];
    check(cublasLtMatmul(handle_, operation, &given.alpha, given.data[call_.left.tensor], &left_,
                         given.data[call_.right.tensor], &right_, &beta, out, &out_, out, &out_,
                         &algorithm_, scratch_bytes_ > 0 ? scratch : nullptr, scratch_bytes_,
                         static_cast<cudaStream_t>(given.stream)),
          "multiply matrices");
  }

  BlasCall call_;
  cublasLtHandle_t handle_;
  cublasLtMatmulAlgo_t algorithm_{};
  // cublasLtMatmul only reads these, but does not take them as const.
  mutable cublasLtMatmulDescOpaque_t operation_;
  mutable cublasLtMatrixLayoutOpaque_t left_, right_, out_;
};

}  // namespace

OwnedStep cublas_lt(const BlasCall& call) {
  const BesideCapture beside;
  auto step = std::make_unique<LtMatmul>(call);
  const cublasStatus_t status = step->choose_algorithm();
  if (status == CUBLAS_STATUS_NOT_SUPPORTED && call.has_bias) return nullptr;
  check(status, kPlanning);
  return step;
}

}  // namespace hotops::simt::product
