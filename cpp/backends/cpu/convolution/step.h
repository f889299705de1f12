#pragma once

#include <memory>

#include "backends/cpu/rows/walk.h"
#include "ops/convolution_piece.h"

namespace hotops::cpu::convolution {

using ops::ConvolutionAxis;
using ops::ConvolutionPiece;

struct Call {
  const std::byte *input, *weight, *bias;
  std::byte* out;
  std::byte* shared;   // with room for the step's `shared_bytes`
  std::byte* scratch;  // with its `worker_bytes` for each thread
  int threads;
};

// A way to compute a piece. The number of threads changes no bit.
struct Step {
  virtual ~Step() = default;
  virtual void run(const Call& call) const = 0;

  const char* name = "";
  Effort effort;
  int64_t shared_bytes = 0, worker_bytes = 0;
};

// For any piece that has terms.
std::unique_ptr<Step> plan_patches(const ConvolutionPiece& piece);
// Null unless the piece suits it.
std::unique_ptr<Step> plan_depthwise(const ConvolutionPiece& piece);
// Follows either, for a piece that may need mending.
std::unique_ptr<Step> plan_edges(const ConvolutionPiece& piece);

}  // namespace hotops::cpu::convolution
