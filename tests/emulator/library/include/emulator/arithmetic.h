#pragma once

#include <optional>

#include "emulator/tensor.h"

// For queued work, once a vendor's call has checked its arguments. The result comes first, and may
// be an input. Floats are computed in double and rounded once, and integers in 64 bits.
namespace emulator::library {

// Element by element. Inputs broadcast to the result.

void copy(const Tensor& out, const Tensor& x);
void fill(const Tensor& out, Number value);
void arange(const Tensor& out, Number start, Number step);
void select(const Tensor& out, const Tensor& condition, const Tensor& yes, const Tensor& no);

enum class Unary {
  kExp,
  kLog,
  kSqrt,
  kRsqrt,
  kTanh,
  kErf,
  kRelu,
  kSigmoid,
  kSilu,
  kGelu,
  kGeluTanh
};
void unary(Unary operation, const Tensor& out, const Tensor& x);

enum class Binary {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kRemainder,
  kMaximum,
  kMinimum,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kAnd,
  kOr,
  kXor,  // of bits
};
// Of a_factor * a and b_factor * b.
void binary(Binary operation, const Tensor& out, const Tensor& a, const Tensor& b,
            Number a_factor = 1, Number b_factor = 1);

// Along an axis. A reduced axis is kept, with length 1.

void softmax(const Tensor& out, const Tensor& x, int axis);
void cumsum(const Tensor& out, const Tensor& x, int axis);
// Stable, with NaN above every number. As many as `values` has room for.
void top_k(const Tensor& values, const Tensor& indices, const Tensor& x, int axis, bool largest);
void total(const Tensor& out, const Tensor& x, int axis);
// The first of the greatest, with NaN above every number.
void maximum(const Tensor& out, const Tensor& x, int axis);

// Over the last axis. Only a layer norm has a `mean`. The statistics have an element for each row.
struct Norm {
  bool subtracts_mean;
  double eps;
  std::optional<Tensor> weight = {}, bias = {}, mean = {}, inverse_deviation = {};
};
void normalize(const Tensor& out, const Tensor& x, const Norm& norm);

// An index outside the axis is a fault.

// Slice i of `out` is slice index[i] of `x`.
void index_select(const Tensor& out, const Tensor& x, int axis, const Tensor& index);
// Slice index[i] of `out` becomes slice i of `x`, in order.
void index_copy(const Tensor& out, const Tensor& x, int axis, const Tensor& index);
// As torch.gather.
void gather(const Tensor& out, const Tensor& x, int axis, const Tensor& index);

// alpha * a @ b + beta * c, summed in float. Leading axes broadcast, and `c` is read unless beta
// is 0.
struct Product {
  double alpha = 1, beta = 0;
  std::optional<Tensor> c = {};
  bool cuts_factors_to_tf32 = false;
};
void matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Product& product = {});

// One sequence, with tensors of [tokens, heads, size]. Query i sees the keys up to i + *diagonal,
// or all without one. A query that sees none gives NaN.
void attend(const Tensor& out, const Tensor& q, const Tensor& k, const Tensor& v, double scale,
            std::optional<int64_t> diagonal);

}  // namespace emulator::library
