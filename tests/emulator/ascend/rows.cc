// The operators that work along an axis, and products.

#include <cmath>
#include <limits>

#include "executor.h"

using namespace emulator::ascend;
using enum Type;

namespace {

Work swiglu_work(Preparation& call, const aclTensor* x_handle, int64_t given,
                 const aclTensor* out_handle) {
  const Tensor x = call.input(x_handle), out = call.output(out_handle);
  const int axis = axis_in(x, given);
  const int64_t half = x.shape[axis] / 2;
  require_floats({x, out});
  require_dense({x, out});
  require(x.shape[axis] % 2 == 0, "the axis has an odd length");
  require_shape(out, resized(x.shape, axis, half));
  return [=](Tensors t) {
    std::vector<double> gates = values_of<double>(t[0].sliced(axis, 0, half));
    const std::vector<double> ups = values_of<double>(t[0].sliced(axis, half, half));
    std::ranges::transform(gates, ups, gates.begin(), [](double gate, double up) {
      return gate / (1 + std::exp(-gate)) * up;
    });
    assign(t[1], gates);
  };
}

Work along_work(Preparation& call, void (*operation)(const Tensor&, const Tensor&, int),
                const aclTensor* x_handle, int64_t given, aclTensor* out_handle,
                std::optional<aclDataType> type = {}) {
  const Tensor x = call.input(x_handle), out = call.output(out_handle);
  require_floats({x, out});
  require(!type || type_of(*type) == out.type, "the dtype is not the output's");
  require_shape(out, x.shape);
  call.need_workspace();
  return [operation, axis = axis_in(x, given)](Tensors t) { operation(t[1], t[0], axis); };
}

Work reduction_work(Preparation& call, void (*operation)(const Tensor&, const Tensor&, int),
                    const aclTensor* x_handle, const aclIntArray* given, bool keeps_axes,
                    aclTensor* out_handle, std::optional<aclDataType> type = {}) {
  const Tensor x = call.input(x_handle), out = call.output(out_handle);
  const Sizes axes = call.sizes(given);
  require(axes.size() == 1 && keeps_axes, "only one kept axis is emulated");
  const int axis = axis_in(x, axes[0]);
  require_type(out, {x.type});
  require(!type || type_of(*type) == out.type, "the dtype is not the output's");
  require_shape(out, resized(x.shape, axis, 1));
  call.need_workspace();
  return [=](Tensors t) { operation(t[1], t[0], axis); };
}

Work sort_work(Preparation& call, const aclTensor* x_handle, bool is_stable, int64_t given,
               bool descends, aclTensor* values_handle, aclTensor* indices_handle) {
  const Tensor x = call.input(x_handle), values = call.output(values_handle);
  const Tensor indices = call.output(indices_handle);
  require(is_stable, "only a stable sort is emulated");
  require_floats({x, values});
  require_type(indices, {kInt64});
  require_shape(values, x.shape);
  require_shape(indices, x.shape);
  call.need_workspace();
  return [=, axis = axis_in(x, given)](Tensors t) { top_k(t[1], t[2], t[0], axis, descends); };
}

void require_rms_shapes(const Tensor& x, const Tensor& weight, const Tensor& out,
                        const Tensor& inverse_rms) {
  require_floats({x, out});
  require_shape(out, x.shape);
  require_shape(weight, {x.shape.back()});
  require_type(inverse_rms, {kFloat32});
  require_shape(inverse_rms, resized(x.shape, x.rank() - 1, 1));
}

Work rms_work(Preparation& call, const aclTensor* x_handle, const aclTensor* weight_handle,
              double eps, const aclTensor* out_handle, const aclTensor* inverse_handle) {
  const Tensor x = call.input(x_handle), weight = call.input(weight_handle);
  const Tensor out = call.output(out_handle), inverse_rms = call.output(inverse_handle);
  require_rms_shapes(x, weight, out, inverse_rms);
  require_type(weight, {x.type, kFloat32});
  require_dense({out, inverse_rms});
  call.need_workspace();
  return [=](Tensors t) {
    normalize(t[2], t[0],
              {.subtracts_mean = false, .eps = eps, .weight = t[1], .inverse_deviation = t[3]});
  };
}

Work add_rms_work(Preparation& call, const aclTensor* a_handle, const aclTensor* b_handle,
                  const aclTensor* weight_handle, double eps, aclTensor* out_handle,
                  aclTensor* inverse_handle, aclTensor* sum_handle) {
  const Tensor a = call.input(a_handle), b = call.input(b_handle),
               weight = call.input(weight_handle);
  const Tensor out = call.output(out_handle), inverse_rms = call.output(inverse_handle);
  const Tensor sum = call.output(sum_handle);
  require_rms_shapes(a, weight, out, inverse_rms);
  require_floats({a, b, weight, sum});
  require_shape(b, a.shape);
  require_shape(sum, a.shape);
  require(eps >= 0, "the epsilon is negative");
  call.need_workspace();
  return [=](Tensors t) {
    binary(Binary::kAdd, t[5], t[0], t[1]);
    normalize(t[3], t[5],
              {.subtracts_mean = false, .eps = eps, .weight = t[2], .inverse_deviation = t[4]});
  };
}

Work layer_norm_work(Preparation& call, const aclTensor* x_handle, const aclIntArray* shape,
                     const aclTensor* weight_handle, const aclTensor* bias_handle, double eps,
                     aclTensor* out_handle, bool has_statistics) {
  const Tensor x = call.input(x_handle), weight = call.input(weight_handle);
  const Tensor bias = call.input(bias_handle), out = call.output(out_handle);
  require(call.sizes(shape) == Sizes{x.shape.back()} && !has_statistics,
          "only the last axis is emulated, without statistics");
  require_floats({x, weight, bias, out});
  require_shape(weight, {x.shape.back()});
  require_shape(bias, weight.shape);
  require_shape(out, x.shape);
  call.need_workspace();
  return [=](Tensors t) {
    normalize(t[3], t[0], {.subtracts_mean = true, .eps = eps, .weight = t[1], .bias = t[2]});
  };
}

Product checked_product(const Tensor& out, const Tensor& a, const Tensor& b, int8_t math) {
  require_floats({a, b, out});
  require_dense({out});
  const int rank = out.rank();
  require(rank >= 2 && rank <= 6 && a.rank() == rank && b.rank() == rank,
          "only matrices of one rank, up to 6, are emulated");
  const int64_t depth = a.shape.back();
  require(a.shape[rank - 2] == out.shape[rank - 2] && b.shape[rank - 2] == depth &&
              b.shape.back() == out.shape.back() &&
              broadcasts_to(a.shape, resized(out.shape, rank - 1, depth)) &&
              broadcasts_to(b.shape, resized(out.shape, rank - 2, depth)),
          "the matrices do not fit");
  return {.cuts_factors_to_tf32 = math != 0};
}

Work matmul_work(Preparation& call, const aclTensor* a_handle, const aclTensor* b_handle,
                 aclTensor* out_handle, int8_t math) {
  const Tensor a = call.input(a_handle), b = call.input(b_handle), out = call.output(out_handle);
  call.need_workspace();
  return [product = checked_product(out, a, b, math)](Tensors t) {
    matmul(t[2], t[0], t[1], product);
  };
}

Work accumulate_work(Preparation& call, int rank, const aclTensor* c_handle,
                     const aclTensor* a_handle, const aclTensor* b_handle, const aclScalar* beta,
                     const aclScalar* alpha, int8_t math) {
  const Tensor c = call.output(c_handle), a = call.input(a_handle), b = call.input(b_handle);
  Product product = checked_product(c, a, b, math);
  require(c.rank() == rank, "a tensor has the wrong rank");
  require(rank == 2 || (a.shape[0] == c.shape[0] && b.shape[0] == c.shape[0]),
          "the batches differ");
  // CANN compares both with 0 to within float's epsilon.
  const auto factor = [&](const aclScalar* scalar) {
    const auto value = static_cast<double>(call.number(scalar, c.type));
    return std::abs(value) <= std::numeric_limits<float>::epsilon() ? 0 : value;
  };
  product.beta = factor(beta);
  product.alpha = factor(alpha);
  call.need_workspace();
  return [=](Tensors t) {
    Product bound = product;
    bound.c = t[0];
    matmul(t[0], t[1], t[2], bound);
  };
}

}  // namespace

DEFINE_ACLNN(SwiGlu, swiglu_work(call, x, axis, out), const aclTensor* x, int64_t axis,
             const aclTensor* out)
DEFINE_ACLNN(Softmax, along_work(call, softmax, x, axis, out), const aclTensor* x, int64_t axis,
             aclTensor* out)
DEFINE_ACLNN(Cumsum, along_work(call, cumsum, x, axis, out, type), const aclTensor* x, int64_t axis,
             aclDataType type, aclTensor* out)
DEFINE_ACLNN(Amax, reduction_work(call, maximum, x, axes, keeps_axes, out), const aclTensor* x,
             const aclIntArray* axes, bool keeps_axes, aclTensor* out)
DEFINE_ACLNN(ReduceSum, reduction_work(call, total, x, axes, keeps_axes, out, type),
             const aclTensor* x, const aclIntArray* axes, bool keeps_axes, aclDataType type,
             aclTensor* out)
DEFINE_ACLNN(Sort, sort_work(call, x, is_stable, axis, descends, values, indices),
             const aclTensor* x, bool is_stable, int64_t axis, bool descends, aclTensor* values,
             aclTensor* indices)
DEFINE_ACLNN(RmsNorm, rms_work(call, x, weight, eps, out, inverse_rms), const aclTensor* x,
             const aclTensor* weight, double eps, const aclTensor* out,
             const aclTensor* inverse_rms)
DEFINE_ACLNN(AddRmsNorm, add_rms_work(call, a, b, weight, eps, out, inverse_rms, sum),
             const aclTensor* a, const aclTensor* b, const aclTensor* weight, double eps,
             aclTensor* out, aclTensor* inverse_rms, aclTensor* sum)
DEFINE_ACLNN(LayerNorm, layer_norm_work(call, x, shape, weight, bias, eps, out, mean || inverse),
             const aclTensor* x, const aclIntArray* shape, const aclTensor* weight,
             const aclTensor* bias, double eps, aclTensor* out, aclTensor* mean, aclTensor* inverse)
DEFINE_ACLNN(Matmul, matmul_work(call, a, b, out, math), const aclTensor* a, const aclTensor* b,
             aclTensor* out, int8_t math)
DEFINE_ACLNN(InplaceAddmm, accumulate_work(call, 2, c, a, b, beta, alpha, math), const aclTensor* c,
             const aclTensor* a, const aclTensor* b, const aclScalar* beta, const aclScalar* alpha,
             int8_t math)
DEFINE_ACLNN(InplaceBaddbmm, accumulate_work(call, 3, c, a, b, beta, alpha, math),
             const aclTensor* c, const aclTensor* a, const aclTensor* b, const aclScalar* beta,
             const aclScalar* alpha, int8_t math)
