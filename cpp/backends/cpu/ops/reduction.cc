#include "backends/cpu/ops/reduction.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/workspace.h"

namespace hotops::cpu {
namespace {

constexpr int kMostRows = ReductionKernels::kMostRows, kWidest = ReductionKernels::kMostColumns;
constexpr int64_t kPieceAlong = 16384, kPieceAcross = 256;

Shape in_bytes(const Operand& tensor) { return byte_strides(tensor, tensor.rank()); }

Walk walk_of(const Operand& terms, bool by_runs) {
  if (!by_runs) return Walk::over_positions(terms.shape, std::array{in_bytes(terms)});
  const std::array strides{row_major_strides(terms.shape), in_bytes(terms)};
  return Walk::over_runs(terms.shape, strides, terms.shape.count());
}

}  // namespace

Reduction::Reduction(const ops::ReductionSpec& spec)
    : kernels_(HOTOPS_FOR_ACTIVE_ISA(reduction_kernels)(spec.formula.index, spec.out.dtype)),
      dtype_(spec.out.dtype),
      count_(spec.terms.shape.count()),
      is_along_rows_(spec.sums_last_axis && count_ > 0),
      piece_length_(is_along_rows_ ? kPieceAlong : kPieceAcross),
      pieces_(ceil_div(count_, piece_length_)),
      strips_(Walk::over_runs(
          spec.rows.shape, std::array{in_bytes(spec.rows), in_bytes(spec.totals)},
          is_along_rows_ ? std::clamp<int64_t>(kPieceAlong / count_, 1, kWidest) : kWidest)),
      terms_(walk_of(spec.terms, is_along_rows_)),
      from_input_(dtype_, strips_.longest_run(), strips_.stride_in_run(0), dtype_),
      to_out_(dtype_, strips_.longest_run(), strips_.stride_in_run(1), dtype_),
      scratch_bytes_(greater(to_out_.scratch_bytes(),
                             is_along_rows_ ? kPieceAlong * size_of(dtype_)
                                            : kMostRows * from_input_.scratch_bytes())),
      effort_{(spec.formula.is_cheap ? 0.1 : 0.5) * spec.input.shape.count() +
              (is_along_rows_ ? 8.0 : 0.5) * spec.out.shape.count()} {}

const std::byte* Reduction::gather(const std::byte* row, int64_t begin, int64_t end,
                                   std::byte* scratch) const {
  const int64_t run = terms_.longest_run(), stride = terms_.stride_in_run(1),
                size = size_of(dtype_);
  if (run == count_ && stride == size) return row + begin * size;
  terms_.visit(begin / run, ceil_div(end, run), [&](const Walk::Offsets& at, int64_t, int64_t) {
    const int64_t first = greater(begin, at[0]), last = lesser(end, at[0] + run);
    copy_run(scratch + (first - begin) * size, size, row + at[1] + (first - at[0]) * stride, stride,
             last - first, dtype_);
  });
  return scratch;
}

void Reduction::sum_piece(double* totals, const std::byte* strip, int64_t width, int64_t piece,
                          std::byte* scratch) const {
  const int64_t begin = piece * piece_length_, end = lesser(count_, begin + piece_length_);
  std::memset(totals, 0, round_up(width * sizeof(double), 128));
  if (is_along_rows_) {
    for (int64_t i = 0; i < width; ++i, strip += strips_.stride_in_run(0)) {
      totals[i] = kernels_.sum_row(gather(strip, begin, end, scratch), end - begin);
    }
    return;
  }
  const void* rows[kMostRows];
  int held = 0;
  terms_.visit(begin, end, [&](const Walk::Offsets& at, int64_t, int64_t term) {
    rows[held] =
        from_input_.read(strip + at[0], width, scratch + held * from_input_.scratch_bytes());
    if (++held < kMostRows && term + 1 < end) return;
    kernels_.add_rows(totals, rows, std::exchange(held, 0), width);
  });
}

void Reduction::run(const void* input, void* out) const {
  const auto* const first = static_cast<const std::byte*>(input);
  // With several pieces, threads first share those out, and leave their totals here.
  const int64_t tasks = pieces_ > 1 ? strips_.steps() * pieces_ : 0, widest = strips_.longest_run();
  const int threads = lesser(effort_.threads(), greater(1, greater(tasks, strips_.steps())));
  std::byte* const scratch = workspace(threads * scratch_bytes_ + tasks * widest * sizeof(double));
  auto* const partial = reinterpret_cast<double*>(scratch + threads * scratch_bytes_);
  parallel_for(tasks, threads, [&](int64_t task, int worker) {
    const int64_t strip = task / pieces_;
    strips_.visit(strip, strip + 1, [&](const Walk::Offsets& at, int64_t width, int64_t) {
      alignas(128) double totals[kWidest];  // apart from the cache lines of other threads
      sum_piece(totals, first + at[0], width, task % pieces_, scratch + worker * scratch_bytes_);
      std::copy_n(totals, width, partial + task * widest);
    });
  });
  strips_.share(tasks > 0 ? 1 : threads, [&](int64_t begin, int64_t end, int worker) {
    std::byte* const own = scratch + worker * scratch_bytes_;
    strips_.visit(begin, end, [&](const Walk::Offsets& at, int64_t width, int64_t strip) {
      alignas(128) double totals[kWidest];
      if (tasks == 0) {
        sum_piece(totals, first + at[0], width, 0, own);
      } else {
        const double* piece = partial + strip * pieces_ * widest;
        std::copy_n(piece, width, totals);
        for (int64_t i = 1; i < pieces_; ++i) {
          std::transform(totals, totals + width, piece + i * widest, totals, std::plus());
        }
      }
      std::byte* const to = static_cast<std::byte*>(out) + at[1];
      kernels_.finish(to_out_.is_needed() ? own : to, totals, width, count_);
      if (to_out_.is_needed()) to_out_.write(to, width, own);
    });
  });
}

}  // namespace hotops::cpu
