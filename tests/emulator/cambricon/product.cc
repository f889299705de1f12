#include <algorithm>

#include "call.h"
#include "emulator/work.h"

using namespace emulator::cambricon;

namespace {

struct MatMul : Attributes<6> {
  // The least precise choice, so that a caller who leaves it gets a wrong result.
  MatMul() { values[CNNL_MATMUL_ALLOW_TF32] = 1; }
};

// An algorithm suits only the problem that it was found for.
struct Choice : Object {
  Sizes problem;
  size_t workspace_bytes = 0;
};
struct Heuristic : Choice {};
struct Algorithm : Choice {};

Sizes problem_of(const MatMul& how, std::initializer_list<Tensor> tensors) {
  Sizes problem(std::begin(how.values), std::end(how.values));
  for (const Tensor& tensor : tensors) {
    problem.push_back(static_cast<int64_t>(tensor.type));
    problem.insert(problem.end(), tensor.shape.begin(), tensor.shape.end());
    problem.insert(problem.end(), tensor.strides.begin(), tensor.strides.end());
  }
  return problem;
}

bool has_leading_dimension(const Tensor& matrices) {
  return matrices.strides[2] == 1 && matrices.strides[1] >= matrices.shape[2];
}

// As it is multiplied.
Tensor factor(const MatMul& how, const Tensor& given, int flag, const Tensor& out) {
  require(given.rank() == 3, "only three axes are emulated");
  require_type(given, {out.type});
  if (how.values[CNNL_MATMUL_USE_STRIDE]) {
    require(!how.values[flag] && given.shape[0] == out.shape[0],
            "with strides, a factor is neither flagged nor broadcast");
    require(has_leading_dimension(given) || has_leading_dimension(given.swapped(1, 2)),
            "a matrix must have dense rows or columns");
    require(std::ranges::max(given.strides) <= INT32_MAX, "a stride must fit 32 bits");
  } else {
    require(given.is_dense() && out.is_dense(), "a tensor must be dense");
  }
  return how.values[flag] ? given.swapped(1, 2) : given;
}

std::pair<Tensor, Tensor> factors(const MatMul& how, const Tensor& a, const Tensor& b,
                                  const Tensor& out) {
  require_type(out, {REAL_TYPES});
  require(how.values[CNNL_MATMUL_DESC_COMPUTE_TYPE] == CNNL_DTYPE_FLOAT, "it must sum in float");
  require(out.rank() == 3 && has_leading_dimension(out), "the result must have dense rows");
  const Tensor left = factor(how, a, CNNL_MATMUL_DESC_TRANSA, out);
  const Tensor right = factor(how, b, CNNL_MATMUL_DESC_TRANSB, out);
  const auto [least, batch] = std::minmax(left.shape[0], right.shape[0]);
  require((least == 1 || least == batch) && left.shape[2] == right.shape[1] &&
              out.shape == Sizes{batch, left.shape[1], right.shape[2]},
          "the shapes must be those of a product");
  return {left, right};
}

}  // namespace

EMULATED_LIFETIME(MatMulDescriptor, cnnlMatMulDescriptor_t, MatMul)
EMULATED_LIFETIME(MatMulAlgo, cnnlMatMulAlgo_t, Algorithm)
EMULATED_LIFETIME(MatMulHeuristicResult, cnnlMatMulHeuristicResult_t, Heuristic)

cnnlStatus_t cnnlSetMatMulDescAttr(cnnlMatMulDescriptor_t desc, cnnlMatMulDescAttribute_t attribute,
                                   const void* value, size_t size) {
  return set_attribute<MatMul>(desc, attribute, value, size);
}

cnnlStatus_t cnnlGetBatchMatMulExAlgoHeuristic(cnnlHandle_t handle, cnnlMatMulDescriptor_t desc,
                                               cnnlTensorDescriptor_t a, cnnlTensorDescriptor_t b,
                                               cnnlTensorDescriptor_t y, cnnlMatMulPrefer_t,
                                               int requested, cnnlMatMulHeuristicResult_t* results,
                                               int* count) {
  return answer([&] {
    require_handle(handle);
    require(requested == 1, "one algorithm must be requested");
    const MatMul how = *live<MatMul>(desc);
    factors(how, described(a), described(b), described(y));
    const auto found = live<Heuristic>(*results);
    found->problem = problem_of(how, {described(a), described(b), described(y)});
    found->workspace_bytes = workspace_for(described(y));
    *count = 1;
  });
}

cnnlStatus_t cnnlGetBatchMatMulExHeuristicResult(cnnlMatMulHeuristicResult_t result,
                                                 cnnlMatMulAlgo_t algorithm, size_t* size) {
  return answer([&] {
    Choice& chosen = *live<Algorithm>(algorithm);
    chosen = *live<Heuristic>(result);
    *size = chosen.workspace_bytes;
  });
}

cnnlStatus_t cnnlBatchMatMulEx(cnnlHandle_t handle, cnnlMatMulDescriptor_t desc,
                               cnnlMatMulAlgo_t algorithm, const void* alpha, EMULATED_IN(a),
                               EMULATED_IN(b), const void* beta, EMULATED_OUT(y),
                               EMULATED_WORKSPACE) {
  if (emulator::should_fail(emulator::Failure::kBlas)) return CNNL_STATUS_EXECUTION_FAILED;
  return answer([&] {
    Call call(handle);
    const auto how = call.use<MatMul>(desc);
    const auto chosen = call.use<Algorithm>(algorithm);
    const Tensor first = call.strided_input(a_desc, a), second = call.strided_input(b_desc, b);
    const Tensor out = call.strided_output(y_desc, y);
    require(chosen.problem == problem_of(how, {first, second, out}),
            "the algorithm must have been found for this product");
    call.workspace(workspace, workspace_size, chosen.workspace_bytes);
    const Product product{*static_cast<const float*>(alpha), *static_cast<const float*>(beta), out,
                          how.values[CNNL_MATMUL_ALLOW_TF32] != 0};
    require(product.beta == 0 || how.values[CNNL_MATMUL_USE_BETA], "beta must be switched on");
    call.launch(
        [=, x = factors(how, first, second, out)] { matmul(out, x.first, x.second, product); });
  });
}
