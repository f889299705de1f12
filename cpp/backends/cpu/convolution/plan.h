#pragma once

#include "backends/cpu/convolution/step.h"
#include "ops/convolution_geometry.h"

namespace hotops::cpu {

// The plan of conv1d, conv2d, conv3d and convolution.
class ConvolutionPlan {
 public:
  template <class Spec>
  explicit ConvolutionPlan(const Spec& spec)
      : ConvolutionPlan(ops::ConvolutionGeometry::of(spec), spec.out) {}

  template <class Args>
  void run(const Args& args) const {
    run(args.input, args.weight, args.bias, args.out);
  }
  bool is_long() const { return effort_.is_long(); }
  const char* name() const { return name_; }

 private:
  ConvolutionPlan(const ops::ConvolutionGeometry& geometry, const Operand& out);
  void run(const void* input, const void* weight, const void* bias, void* out) const;

  std::vector<std::unique_ptr<convolution::Step>> steps_;
  const char* name_ = "";
  Effort effort_;
  int64_t shared_bytes_ = 0, worker_bytes_ = 0;
};

}  // namespace hotops::cpu
