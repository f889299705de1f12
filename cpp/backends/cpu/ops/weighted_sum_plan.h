#pragma once

#include "backends/cpu/kernels/weighted_sum.h"
#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {

// Sums `terms` rows of a tensor with any strides, inside a RowLoop that has its `scratch_bytes`.
class WeightedSum {
 public:
  struct Term {
    const std::byte* row;  // or null, to add nothing
    double weight;
  };

  WeightedSum(const Operand& input, int64_t terms)
      : terms_(terms),
        staging_(input, 1, input.dtype),
        partial_bytes_(
            terms > kMost ? round_up(input.shape[-1] * size_of(accumulation_dtype(input.dtype)), 64)
                          : 0),
        add_(HOTOPS_FOR_ACTIVE_ISA(weighted_sum_kernel)(input.dtype, true)),
        finish_(HOTOPS_FOR_ACTIVE_ISA(weighted_sum_kernel)(input.dtype, false)) {}

  double cost() const { return 0.1 * (terms_ + 1); }
  int64_t scratch_bytes() const {
    return partial_bytes_ + lesser(terms_, kMost) * staging_.scratch_bytes();
  }

  // Writes the loop's first tensor.
  template <class TermAt>
  void run(const Row& row, const TermAt& term_at) const {
    if (row.length == 0) return;
    WeightedRows held;
    held.count = 0;
    const void* partial = nullptr;
    for (int64_t j = 0; j < terms_; ++j) {
      const Term term = term_at(j);
      if (!term.row) continue;
      if (held.count == kMost) {
        add_(row.scratch, partial, held, row.length);
        partial = row.scratch;
        held.count = 0;
      }
      std::byte* const staged =
          row.scratch + partial_bytes_ + held.count * staging_.scratch_bytes();
      held.rows[held.count] = staging_.read(term.row, row.length, staged);
      held.weights[held.count++] = term.weight;
    }
    finish_(row.data[0], partial, held, row.length);
  }

 private:
  static constexpr int kMost = WeightedRows::kMost;

  int64_t terms_;
  Staging staging_;
  int64_t partial_bytes_;
  WeightedSumKernel add_, finish_;
};

}  // namespace hotops::cpu
