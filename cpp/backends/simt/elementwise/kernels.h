#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/index_map.h"
#include "core/dtype.h"

namespace hotops::simt {

// Those up to kSiluAndMul take two inputs. Only the first two take integers.
enum class Operation : uint8_t {
  kAdd,
  kMul,
  kSiluAndMul,
  kRelu,
  kSigmoid,
  kSilu,
  kGelu,
  kGeluTanh
};

struct ElementwiseArgs {
  void* out;
  const void* input;
  const void* other;
  float alpha;
  uint64_t integer_alpha;
};

// In both maps the tensors are `out`, `input` and `other`, and offsets count bytes.

// A unit is a pack of 16 bytes. Few axes keep the launch small.
struct PackedElementwise {
  static constexpr int kAxes = 4;

  ElementwiseArgs args;
  bool input_repeats, other_repeats;  // one element serves a whole pack
  int leftover;                       // elements that follow the last pack
  IndexMap<3, kAxes> units;
};
Kernel<PackedElementwise> packed_elementwise_kernel(Operation operation, DType dtype);

// A unit is one element. The results have the same bits.
struct StridedElementwise {
  ElementwiseArgs args;
  Operation operation;
  DType dtype;
  int element_bytes;
  IndexMap<3> units;
};
Kernel<StridedElementwise> strided_elementwise_kernel(DType dtype);

}  // namespace hotops::simt
