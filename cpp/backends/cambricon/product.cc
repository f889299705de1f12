// cnnlStrideBatchMatMul_v3 takes row-major matrices as BLAS does: a flag that transposes, a leading
// dimension and a batch stride for each. Its sizes are 32-bit.

#include <algorithm>

#include "backends/cambricon/steps.h"

namespace hotops::cambricon {
namespace {

enum { kOut, kA, kB };

// Of matrices whose elements are adjacent along `inner`, and else 0.
int leading_dimension(const Tensor& x, int inner, int outer) {
  if (x.shape[inner] > 1 && x.strides[inner] != 1) return 0;
  const int64_t leading = x.shape[outer] > 1 ? x.strides[outer] : x.shape[inner];
  return x.shape[inner] <= leading && leading <= INT32_MAX ? static_cast<int>(leading) : 0;
}

int along_rows(const Tensor& x) { return leading_dimension(x, 2, 1); }
int along_columns(const Tensor& x) { return leading_dimension(x, 1, 2); }

Tensor broadcast(Tensor x, int64_t batch) {
  if (x.shape[0] != batch) x.strides[0] = 0;
  x.shape[0] = batch;
  return x;
}

struct Matrices {
  explicit Matrices(const Tensor& x)
      : descriptor(x),
        is_transposed(along_rows(x) == 0),
        leading(is_transposed ? along_columns(x) : along_rows(x)),
        stride(x.strides[0]) {}

  Descriptor descriptor;
  bool is_transposed;
  int leading;
  int64_t stride;
};

class ProductStep final : public library::Step {
 public:
  explicit ProductStep(const Call& call)
      : numbers_(call.numbers),
        batch_(static_cast<int>(call.tensors[kOut].shape[0])),
        m_(static_cast<int>(call.tensors[kOut].shape[1])),
        n_(static_cast<int>(call.tensors[kOut].shape[2])),
        k_(static_cast<int>(call.tensors[kA].shape[2])),
        out_(call.tensors[kOut]),
        a_(broadcast(call.tensors[kA], batch_)),
        b_(broadcast(call.tensors[kB], batch_)) {
    if (call.primitive == library::Primitive::kMatmulAdd) {
      alpha_ = static_cast<float>(numbers_[0]);
      beta_ = static_cast<float>(numbers_[1]);
    }
    set_attribute(cnnlSetStrideBatchMatMulDescAttr, how_, CNNL_STRIDE_BMM_ALLOW_TF32, int32_t{0});
    set_attribute(cnnlSetStrideBatchMatMulDescAttr, how_, CNNL_STRIDE_BMM_COMPUTE_TYPE,
                  CNNL_DTYPE_FLOAT);
    cnnlStrideBatchMatMulHeuristicResult_t best = found_;
    int count = 1;  // some releases leave it as it is
    check(cnnlGetStrideBatchMatMulAlgoHeuristic_v2(
        handle(), how_, a_.descriptor, b_.descriptor, out_.descriptor, out_.descriptor,
        a_.is_transposed, b_.is_transposed, &alpha_, &beta_, m_, n_, k_, a_.leading, b_.leading,
        out_.leading, out_.leading, &batch_, &a_.stride, &b_.stride, &out_.stride, &out_.stride,
        nullptr, 1, &best, &count));
    if (count < 1) raise(CNNL_STATUS_NOT_SUPPORTED, "find an algorithm for a product");
    check(cnnlGetStrideBatchMatMulHeuristicResult(best, &algorithm_, &bytes_));
  }

  // The algorithm was chosen for this alpha and beta.
  bool accepts(const library::Numbers& numbers) const override {
    return std::bit_cast<Bits>(numbers) == std::bit_cast<Bits>(numbers_);
  }

  void run(std::span<void* const> data, const library::Numbers&, library::Scratch& scratch,
           void* stream) override {
    std::byte* const memory = bytes_ == 0 ? nullptr : scratch.take(bytes_);
    check(cnnlStrideBatchMatMul_v3(handle_on(stream), how_, algorithm_, a_.is_transposed,
                                   b_.is_transposed, m_, n_, k_, &batch_, &alpha_, a_.descriptor,
                                   data[kA], a_.leading, &a_.stride, b_.descriptor, data[kB],
                                   b_.leading, &b_.stride, &beta_, out_.descriptor, data[kOut],
                                   out_.leading, &out_.stride, memory, bytes_, out_.descriptor,
                                   data[kOut], out_.leading, &out_.stride),
          "multiply matrices");
  }

 private:
  using Bits = std::array<uint64_t, 2>;

  library::Numbers numbers_;
  float alpha_ = 1, beta_ = 0;
  int batch_, m_, n_, k_;
  Matrices out_, a_, b_;
  HOTOPS_CNNL_OWNED(StrideBatchMatMulDescriptor) how_;
  HOTOPS_CNNL_OWNED(StrideBatchMatMulHeuristicResult) found_;
  HOTOPS_CNNL_OWNED(StrideBatchMatMulAlgo) own_algorithm_;
  // CNNL gets its address, so it may point it into `found_` instead.
  cnnlStrideBatchMatMulAlgo_t algorithm_ = own_algorithm_;
  size_t bytes_ = 0;
};

}  // namespace

bool takes_product(const Call& call) {
  const Tensor& out = call.tensors[kOut];
  if (out.dtype != DType::kFloat32 && !is_16_bit_float(out.dtype)) return false;
  return along_rows(out) != 0 && std::ranges::all_of(call.tensors, [&](const Tensor& x) {
           return x.dtype == out.dtype && std::ranges::max(x.shape) <= INT32_MAX &&
                  (along_rows(x) != 0 || along_columns(x) != 0);
         });
}

StepPointer plan_product(const Call& call) { return std::make_unique<ProductStep>(call); }

}  // namespace hotops::cambricon
