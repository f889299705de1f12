#include <aclnnop/aclnn_add.h>
#include <aclnnop/aclnn_add_rms_norm.h>
#include <aclnnop/aclnn_addmm.h>
#include <aclnnop/aclnn_amax.h>
#include <aclnnop/aclnn_arange.h>
#include <aclnnop/aclnn_baddbmm.h>
#include <aclnnop/aclnn_bitwise_xor_tensor.h>
#include <aclnnop/aclnn_copy.h>
#include <aclnnop/aclnn_cumsum.h>
#include <aclnnop/aclnn_div.h>
#include <aclnnop/aclnn_eq_tensor.h>
#include <aclnnop/aclnn_exp.h>
#include <aclnnop/aclnn_fill_scalar.h>
#include <aclnnop/aclnn_floor_divide.h>
#include <aclnnop/aclnn_gelu_v2.h>
#include <aclnnop/aclnn_index_copy.h>
#include <aclnnop/aclnn_index_select.h>
#include <aclnnop/aclnn_layer_norm.h>
#include <aclnnop/aclnn_le_tensor.h>
#include <aclnnop/aclnn_log.h>
#include <aclnnop/aclnn_logical_and.h>
#include <aclnnop/aclnn_lt_tensor.h>
#include <aclnnop/aclnn_matmul.h>
#include <aclnnop/aclnn_mul.h>
#include <aclnnop/aclnn_reduce_sum.h>
#include <aclnnop/aclnn_rms_norm.h>
#include <aclnnop/aclnn_rope_with_sin_cos_cache.h>
#include <aclnnop/aclnn_s_where.h>
#include <aclnnop/aclnn_sigmoid.h>
#include <aclnnop/aclnn_silu.h>
#include <aclnnop/aclnn_softmax.h>
#include <aclnnop/aclnn_sort.h>
#include <aclnnop/aclnn_sub.h>
#include <aclnnop/aclnn_swi_glu.h>
#include <aclnnop/aclnn_tanh.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "backends/ascend/sequence.h"
#include "core/failure.h"

namespace hotops::ascend {
namespace {

using library::Primitive;

// No HF32 for float32, and no narrower sums.
constexpr int8_t kKeepDtype = 0;

Place widened(Sequence& calls, const Place& tensor) {
  if (tensor.layout.dtype == DType::kFloat32) return tensor;
  const Place wide = calls.temporary(DType::kFloat32, tensor.layout.shape);
  calls.add(HOTOPS_ACLNN(InplaceCopy), wide, tensor);
  return wide;
}

// aclnnAdd scales integers as floats, takes an alpha of NaN for 1, and may round any other, and its
// product, to a 16-bit dtype.
void add_sum(Sequence& calls, const Place& out, const Place& a, const Place& b, double alpha) {
  if (!is_float(out.layout.dtype)) {
    if (alpha < 0) return calls.add(HOTOPS_ACLNN(Sub), a, b, Integer{1}, out);
    return calls.add(HOTOPS_ACLNN(Add), a, b, Integer{1}, out);
  }
  if (std::isnan(alpha)) return calls.add(HOTOPS_ACLNN(InplaceFillScalar), out, Float{alpha});
  calls.add(HOTOPS_ACLNN(Add), a, alpha == 1 ? b : widened(calls, b), Float{alpha}, out);
}

// Drops a batch of 1, and else repeats a matrix for the whole batch.
Place with_batch(Place matrices, int64_t batch) {
  auto& [dtype, shape, strides] = matrices.layout;
  if (batch == 1) {
    shape = shape.last(2);
    strides = strides.last(2);
  } else if (shape[0] == 1) {
    shape[0] = batch;
    strides[0] = 0;
  }
  return matrices;
}

void add_product(Sequence& calls, const Place& out, const Place& a, const Place& b) {
  if (out.layout.shape[0] > 1) return calls.add(HOTOPS_ACLNN(Matmul), a, b, out, kKeepDtype);
  calls.add(HOTOPS_ACLNN(Matmul), with_batch(a, 1), with_batch(b, 1), with_batch(out, 1),
            kKeepDtype);
}

// aclnnAddmm takes such a factor for 0, and drops its term.
bool is_tiny(Float factor) {
  const float magnitude = std::abs(static_cast<float>(factor.value));
  return magnitude > 0 && magnitude <= std::numeric_limits<float>::epsilon();
}

void add_scaled_product_by_parts(Sequence& calls, const Place& out, const Place& a, const Place& b,
                                 Float alpha, Float beta) {
  const Place product = calls.temporary(DType::kFloat32, out.layout.shape);
  const Place kept = calls.temporary(DType::kFloat32, out.layout.shape);
  add_product(calls, product, widened(calls, a), widened(calls, b));
  calls.add(HOTOPS_ACLNN(InplaceFillScalar), kept, beta);
  calls.add(HOTOPS_ACLNN(Mul), kept, out, kept);
  add_sum(calls, out, kept, product, alpha.value);
}

void add_scaled_product(Sequence& calls, const Place& out, const Place& a, const Place& b,
                        Float alpha, Float beta) {
  if (is_tiny(alpha) || is_tiny(beta)) {
    return add_scaled_product_by_parts(calls, out, a, b, alpha, beta);
  }
  const int64_t batch = out.layout.shape[0];
  const Place left = with_batch(a, batch), right = with_batch(b, batch);
  if (batch > 1) {
    return calls.add(HOTOPS_ACLNN(InplaceBaddbmm), out, left, right, beta, alpha, kKeepDtype);
  }
  calls.add(HOTOPS_ACLNN(InplaceAddmm), with_batch(out, 1), left, right, beta, alpha, kKeepDtype);
}

// With the heads of a token on one axis.
Place by_token(Place heads) {
  auto& [dtype, shape, strides] = heads.layout;
  shape = {shape[0], shape[1] * shape[2]};
  strides = {strides[0], 1};
  return heads;
}

void add_calls(Sequence& calls, const library::Call& call) {
  const auto at = [&](int index) { return Place{call.tensors[index], index}; };
  const Place out = at(0);
  const Shape& shape = out.layout.shape;
  const auto [first, second] = call.numbers;
  constexpr int64_t kRows = 0, kColumns = 1;
  switch (call.primitive) {
    using enum Primitive;
    case kCopy:
    case kCast:
      return calls.add(HOTOPS_ACLNN(InplaceCopy), out, at(1));
    case kGather:
      return calls.add(HOTOPS_ACLNN(IndexSelect), at(1), kRows, at(2), out);
    case kScatter:
      return calls.add(HOTOPS_ACLNN(InplaceIndexCopy), out, kRows, at(1), at(2));
    case kFill:
      if (is_float(out.layout.dtype)) {
        return calls.add(HOTOPS_ACLNN(InplaceFillScalar), out, Float{first});
      }
      return calls.add(HOTOPS_ACLNN(InplaceFillScalar), out, Integer{static_cast<int64_t>(first)});
    case kArange:
      return calls.add(HOTOPS_ACLNN(Arange), Integer{0}, Integer{shape[0]}, Integer{1}, out);
    case kAdd:
      return add_sum(calls, out, at(1), at(2), first);
    case kMul:
      return calls.add(HOTOPS_ACLNN(Mul), at(1), at(2), out);
    case kDivide:
      return calls.add(HOTOPS_ACLNN(Div), at(1), at(2), out);
    case kFloorDivide:
      return calls.add(HOTOPS_ACLNN(FloorDivide), at(1), at(2), out);
    case kXor:
      return calls.add(HOTOPS_ACLNN(BitwiseXorTensor), at(1), at(2), out);
    case kLess:
      return calls.add(HOTOPS_ACLNN(LtTensor), at(1), at(2), out);
    case kLessEqual:
      return calls.add(HOTOPS_ACLNN(LeTensor), at(1), at(2), out);
    case kEqual:
      return calls.add(HOTOPS_ACLNN(EqTensor), at(1), at(2), out);
    case kAnd:
      return calls.add(HOTOPS_ACLNN(LogicalAnd), at(1), at(2), out);
    case kSelect:
      return calls.add(HOTOPS_ACLNN(SWhere), at(1), at(2), at(3), out);
    case kSigmoid:
      return calls.add(HOTOPS_ACLNN(Sigmoid), at(1), out);
    case kSilu:
      return calls.add(HOTOPS_ACLNN(Silu), at(1), out);
    case kGelu:
    case kGeluTanh:
      return calls.add(HOTOPS_ACLNN(GeluV2), at(1), int64_t{call.primitive == kGeluTanh}, out);
    case kTanh:
      return calls.add(HOTOPS_ACLNN(Tanh), at(1), out);
    case kExp:
      return calls.add(HOTOPS_ACLNN(Exp), at(1), out);
    case kLog:
      return calls.add(HOTOPS_ACLNN(Log), at(1), out);
    case kSoftmax:
      return calls.add(HOTOPS_ACLNN(Softmax), at(1), kColumns, out);
    case kRmsNorm:
      return calls.add(HOTOPS_ACLNN(RmsNorm), at(1), at(2), first, out,
                       calls.temporary(DType::kFloat32, {shape[0], 1}));
    case kLayerNorm:
      return calls.add(HOTOPS_ACLNN(LayerNorm), at(1), Integers{shape[1]}, at(2), at(3), first, out,
                       nullptr, nullptr);
    case kMax:
      return calls.add(HOTOPS_ACLNN(Amax), at(1), Integers{kColumns}, /*keepDim=*/true, out);
    case kSum:
      return calls.add(HOTOPS_ACLNN(ReduceSum), at(1), Integers{kColumns}, /*keepDims=*/true,
                       ACL_FLOAT, out);
    case kCumsum:
      return calls.add(HOTOPS_ACLNN(Cumsum), at(1), kColumns, ACL_FLOAT, out);
    case kSort:
      return calls.add(HOTOPS_ACLNN(Sort), at(2), /*stable=*/true, kColumns, /*descending=*/true,
                       out, at(1));
    case kMatmul:
      return add_product(calls, out, at(1), at(2));
    case kMatmulAdd:
      return add_scaled_product(calls, out, at(1), at(2), Float{first}, Float{second});
    case kSwiGlu:
      return calls.add(HOTOPS_ACLNN(SwiGlu), at(1), kColumns, out);
    case kAddRmsNorm:
      return calls.add(HOTOPS_ACLNN(AddRmsNorm), at(2), at(3), at(4), first, out,
                       calls.temporary(DType::kFloat32, {shape[0], 1}), at(1));
    case kRotary:
      return calls.add(HOTOPS_ACLNN(RopeWithSinCosCache), at(2), by_token(at(3)), by_token(at(4)),
                       at(5), nullptr, shape[2], first != 0, by_token(out), by_token(at(1)));
    case kAttention:
      break;
  }
  fail(ErrorKind::kNotImplemented, "the ascend back end lacks a step of this operator");
}

class AclnnStep final : public library::Step {
 public:
  explicit AclnnStep(const library::Call& call) : numbers_(call.numbers) {
    add_calls(calls_, call);
  }

  // They are baked into the executors. As bits, NaN equals itself and -0 is not 0.
  bool accepts(const library::Numbers& numbers) const override {
    return std::memcmp(&numbers, &numbers_, sizeof numbers) == 0;
  }

  void run(std::span<void* const> data, const library::Numbers&, library::Scratch& scratch,
           void* stream) override {
    calls_.run(data, scratch, stream);
  }

 private:
  library::Numbers numbers_;
  Sequence calls_;
};

}  // namespace
}  // namespace hotops::ascend

namespace hotops::library {

std::unique_ptr<Step> plan_step(const Call& call) {
  return std::make_unique<ascend::AclnnStep>(call);
}

}  // namespace hotops::library
