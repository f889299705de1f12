#include <algorithm>
#include <bit>

#include "call.h"
#include "emulator/work.h"

using namespace emulator::cambricon;

namespace {

struct MatMul : Attributes<2> {
  // The least precise choice, so that a caller who leaves it gets a wrong result.
  MatMul() { values[CNNL_STRIDE_BMM_ALLOW_TF32] = 1; }
};

// An algorithm suits only the problem that it was found for.
struct Choice : Object {
  Sizes problem;
  size_t workspace_bytes = 0;
};
struct Heuristic : Choice {};
struct Algorithm : Choice {};

// What the arguments beside a descriptor say of its row-major matrices.
struct Matrices {
  cnnlTensorDescriptor_t descriptor;
  bool is_transposed;
  int rows, columns, leading;
  int64_t stride;
};

void require_described(const Matrices& x, int batch) {
  const Tensor given = described(x.descriptor);
  require(given.shape == Sizes{batch, x.rows, x.columns}, "the shapes must be those of a product");
  require(x.leading >= (x.is_transposed ? x.rows : x.columns), "a leading dimension is too short");
  const Sizes strides =
      x.is_transposed ? Sizes{x.stride, 1, x.leading} : Sizes{x.stride, x.leading, 1};
  for (int axis = 0; axis < 3; ++axis) {
    require(given.shape[axis] == 1 || given.strides[axis] == strides[axis],
            "a descriptor must agree with its leading dimension and stride");
  }
}

float number(const void* address) { return *static_cast<const float*>(address); }

// Checks a product, and gives all that its algorithm may depend on.
Sizes problem_of(const MatMul& how, const void* alpha, const void* beta, int batch,
                 std::initializer_list<Matrices> operands) {
  require(how.values[CNNL_STRIDE_BMM_COMPUTE_TYPE] == CNNL_DTYPE_FLOAT, "it must sum in float");
  const Tensor first = described(operands.begin()->descriptor);
  require_type(first, {REAL_TYPES});
  Sizes problem{how.values[CNNL_STRIDE_BMM_ALLOW_TF32], std::bit_cast<int32_t>(number(alpha)),
                std::bit_cast<int32_t>(number(beta)), batch, static_cast<int64_t>(first.type)};
  for (const Matrices& x : operands) {
    require_type(described(x.descriptor), {first.type});
    require_described(x, batch);
    problem.insert(problem.end(), {x.is_transposed, x.rows, x.columns, x.leading, x.stride});
  }
  return problem;
}

}  // namespace

EMULATED_LIFETIME(StrideBatchMatMulDescriptor, cnnlStrideBatchMatMulDescriptor_t, MatMul)
EMULATED_LIFETIME(StrideBatchMatMulAlgo, cnnlStrideBatchMatMulAlgo_t, Algorithm)
EMULATED_LIFETIME(StrideBatchMatMulHeuristicResult, cnnlStrideBatchMatMulHeuristicResult_t,
                  Heuristic)

cnnlStatus_t cnnlSetStrideBatchMatMulDescAttr(cnnlStrideBatchMatMulDescriptor_t desc,
                                              cnnlStrideBatchMatMulDescAttribute_t attribute,
                                              const void* value, size_t size) {
  return set_attribute<MatMul>(desc, attribute, value, size);
}

cnnlStatus_t cnnlGetStrideBatchMatMulAlgoHeuristic_v2(
    cnnlHandle_t handle, cnnlStrideBatchMatMulDescriptor_t desc, cnnlTensorDescriptor_t a,
    cnnlTensorDescriptor_t b, cnnlTensorDescriptor_t c, cnnlTensorDescriptor_t y, bool transposes_a,
    bool transposes_b, const void* alpha, const void* beta, int m, int n, int k, int lda, int ldb,
    int ldc, int ldy, const int* batch, const int64_t* a_stride, const int64_t* b_stride,
    const int64_t* c_stride, const int64_t* y_stride, cnnlMatMulPrefer_t /*preference*/,
    int requested, cnnlStrideBatchMatMulHeuristicResult_t* results, int* count) {
  return answer([&] {
    require_handle(handle);
    require(requested == 1, "one algorithm must be requested");
    const auto found = live<Heuristic>(*results);
    found->problem = problem_of(*live<MatMul>(desc), alpha, beta, *batch,
                                {{a, transposes_a, m, k, lda, *a_stride},
                                 {b, transposes_b, k, n, ldb, *b_stride},
                                 {c, false, m, n, ldc, *c_stride},
                                 {y, false, m, n, ldy, *y_stride}});
    found->workspace_bytes = workspace_for(described(y));
    *count = 1;
  });
}

cnnlStatus_t cnnlGetStrideBatchMatMulHeuristicResult(cnnlStrideBatchMatMulHeuristicResult_t result,
                                                     cnnlStrideBatchMatMulAlgo_t* algorithm,
                                                     size_t* size) {
  return answer([&] {
    Choice& chosen = *live<Algorithm>(*algorithm);
    chosen = *live<Heuristic>(result);
    *size = chosen.workspace_bytes;
  });
}

cnnlStatus_t cnnlStrideBatchMatMul_v3(cnnlHandle_t handle, cnnlStrideBatchMatMulDescriptor_t desc,
                                      cnnlStrideBatchMatMulAlgo_t algorithm, bool transposes_a,
                                      bool transposes_b, int m, int n, int k, const int* batch,
                                      const void* alpha, EMULATED_IN(a), int lda,
                                      const int64_t* a_stride, EMULATED_IN(b), int ldb,
                                      const int64_t* b_stride, const void* beta, EMULATED_IN(c),
                                      int ldc, const int64_t* c_stride, EMULATED_WORKSPACE,
                                      EMULATED_OUT(y), int ldy, const int64_t* y_stride) {
  if (emulator::should_fail(emulator::Failure::kBlas)) return CNNL_STATUS_EXECUTION_FAILED;
  return answer([&] {
    Call call(handle);
    const auto how = call.use<MatMul>(desc);
    const auto chosen = call.use<Algorithm>(algorithm);
    const Tensor left = call.strided_input(a_desc, a), right = call.strided_input(b_desc, b);
    const Tensor out = call.strided_output(y_desc, y);
    require(c == y && c_desc == y_desc, "only a sum in place is emulated");
    const Sizes problem = problem_of(how, alpha, beta, *batch,
                                     {{a_desc, transposes_a, m, k, lda, *a_stride},
                                      {b_desc, transposes_b, k, n, ldb, *b_stride},
                                      {c_desc, false, m, n, ldc, *c_stride},
                                      {y_desc, false, m, n, ldy, *y_stride}});
    require(chosen.problem == problem, "the algorithm must have been found for this product");
    call.workspace(workspace, workspace_size, chosen.workspace_bytes);
    const Product product{number(alpha), number(beta), out,
                          how.values[CNNL_STRIDE_BMM_ALLOW_TF32] != 0};
    call.launch([=] { matmul(out, left, right, product); });
  });
}
