#pragma once

#include <memory>
#include <vector>

#include "ops/convolution_geometry.h"

namespace hotops::simt {

// The plan of conv1d, conv2d, conv3d and convolution.
class ConvolutionPlan {
 public:
  struct Call {
    const char *input, *weight, *bias;
    char* out;
    void* stream;
  };
  // A way to compute a piece.
  struct Step {
    virtual ~Step() = default;
    virtual void run(const Call& call, std::byte* scratch) const = 0;

    int64_t scratch_bytes = 0;
  };

  template <class Spec>
  explicit ConvolutionPlan(const Spec& spec)
      : ConvolutionPlan(ops::ConvolutionGeometry::of(spec), spec.out) {}

  template <class Args>
  void run(const Args& args) const {
    run_steps({static_cast<const char*>(args.input), static_cast<const char*>(args.weight),
               static_cast<const char*>(args.bias), static_cast<char*>(args.out), args.stream});
  }

 private:
  ConvolutionPlan(const ops::ConvolutionGeometry& geometry, const Operand& out);
  void run_steps(const Call& call) const;

  std::vector<std::unique_ptr<const Step>> steps_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace hotops::simt
