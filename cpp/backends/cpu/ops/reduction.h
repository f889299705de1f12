#pragma once

#include "backends/cpu/kernels/formula.h"
#include "backends/cpu/rows/staging.h"
#include "ops/families.h"

namespace hotops::cpu {

// The plan of every reducing member. Results are taken a strip at a time, and their terms in
// row-major order and in pieces, so that neither strides nor threads change the order of a sum.
class Reduction {
 public:
  explicit Reduction(const ops::ReductionSpec& spec);

  void run(const auto& args) const { run(args.input, args.out); }
  bool is_long() const { return effort_.is_long(); }

 private:
  void run(const void* input, void* out) const;
  // Sums one piece for each result of a strip.
  void sum_piece(double* totals, const std::byte* strip, int64_t width, int64_t piece,
                 std::byte* scratch) const;
  void sum_narrow(double* totals, const std::byte* strip, int64_t width, int64_t begin, int64_t end,
                  std::byte* scratch) const;
  void sum_across(double* totals, const std::byte* strip, int64_t width, int64_t begin, int64_t end,
                  std::byte* scratch) const;
  // Copies the terms from `begin` to `end` of one sum, to places that are `step` bytes apart.
  void gather(std::byte* to, int64_t step, const std::byte* row, int64_t begin, int64_t end) const;

  ReductionKernels kernels_;
  DType dtype_;
  int64_t count_;  // of terms in a sum
  // Then vectors hold the terms of one sum, and else one term of neighbouring sums.
  bool is_along_rows_;
  bool is_narrow_;  // then they hold several terms of each of a few sums
  int64_t piece_length_, pieces_;
  Walk strips_, terms_;
  bool has_dense_strips_;
  bool is_one_group_;  // of evenly spaced rows, which needs no totals
  Staging to_out_;
  int64_t scratch_bytes_;
  Effort effort_;
};

}  // namespace hotops::cpu
