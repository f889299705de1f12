#pragma once

#include <array>
#include <vector>

#include "core/operand.h"
#include "ops/product.h"

namespace hotops::simt::product {

enum Tensor { kA, kB, kC, kOut };
constexpr Tensor kTensors[] = {kA, kB, kC, kOut};
template <class T>
using PerTensor = std::array<T, std::size(kTensors)>;

constexpr int kWidestAlignment = 1 << kFullyAligned;

// A tensor that lacks the axis has the stride 0.
struct Axis {
  int64_t length;
  PerTensor<int64_t> strides;
};

// An ops::Product with as few batch axes as it can have, the longest last.
struct Problem {
  Problem(const ops::Product& product, const PerTensor<const Operand*>& operands);

  const Axis& rows(Tensor tensor) const { return tensor == kB ? k : m; }
  const Axis& columns(Tensor tensor) const { return tensor == kA ? k : n; }
  Axis& rows(Tensor tensor) { return tensor == kB ? k : m; }
  Axis& columns(Tensor tensor) { return tensor == kA ? k : n; }
  bool has(Tensor tensor) const { return dtypes[tensor] != DType::kNone; }

  // Notes that the tensors will also be entered at multiples of `step` along `axis`.
  void weaken_alignments(const Axis& axis, int64_t step);

  Axis m, n, k;
  std::vector<Axis> batch;
  PerTensor<DType> dtypes;
  PerTensor<int> alignments;  // in bytes
  Device device;
  bool beta_is_one = false;
};

}  // namespace hotops::simt::product
