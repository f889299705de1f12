#include "backends/simt/product/steps.h"

namespace hotops::simt::product {
namespace {

Problem shortened(const Problem& problem, const Axis& axis, int64_t length) {
  Problem piece = problem;
  Axis& cut = &axis == &problem.m   ? piece.m
              : &axis == &problem.n ? piece.n
                                    : piece.batch[&axis - problem.batch.data()];
  cut.length = length;
  std::erase_if(piece.batch, [](const Axis& kept) { return kept.length == 1; });
  return piece;
}

class Split final : public Step {
 public:
  Split(const Problem& problem, const Axis& axis, int64_t length, const PlanPiece& plan)
      : whole_pieces_(axis.length / length) {
    for (Tensor tensor : kTensors) {
      steps_[tensor] = axis.strides[tensor] * length * size_of(problem.dtypes[tensor]);
    }
    const auto plan_length = [&](int64_t piece_length) {
      Problem piece = shortened(problem, axis, piece_length);
      piece.weaken_alignments(axis, length);
      OwnedStep step = plan(piece);
      scratch_bytes_ = greater(scratch_bytes_, step->scratch_bytes());
      return step;
    };
    whole_ = plan_length(length);
    if (axis.length % length != 0) rest_ = plan_length(axis.length % length);
  }

  void run(const Arguments& arguments, std::byte* scratch) const override {
    for (int64_t piece = 0; piece < whole_pieces_; ++piece) {
      whole_->run(of_piece(arguments, piece), scratch);
    }
    if (rest_) rest_->run(of_piece(arguments, whole_pieces_), scratch);
  }

 private:
  Arguments of_piece(Arguments arguments, int64_t piece) const {
    for (Tensor tensor : kTensors) {
      void*& data = arguments.data[tensor];
      if (data != nullptr) data = static_cast<std::byte*>(data) + piece * steps_[tensor];
    }
    return arguments;
  }

  int64_t whole_pieces_;
  PerTensor<int64_t> steps_;  // in bytes
  OwnedStep whole_, rest_;
};

}  // namespace

OwnedStep split(const Problem& problem, const Axis& axis, int64_t length, const PlanPiece& plan) {
  return std::make_unique<Split>(problem, axis, length, plan);
}

}  // namespace hotops::simt::product
