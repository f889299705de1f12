#include "backends/cpu/ops/reduction.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/workspace.h"

namespace hotops::cpu {
namespace {

constexpr int kGroupRows = ReductionKernels::kGroupRows, kWidest = ReductionKernels::kMostColumns;
constexpr int64_t kPieceAlong = 16384, kPieceAcross = 256;
// So few results fill no vector, so this many terms of each stand side by side.
constexpr int64_t kFewResults = 8, kSideBySide = 8;

Shape in_bytes(const Operand& tensor) { return byte_strides(tensor, tensor.rank()); }

// A step is a whole run of terms.
Walk walk_of(const Operand& terms) {
  const std::array strides{row_major_strides(terms.shape), in_bytes(terms)};
  return Walk::over_runs(terms.shape, strides, greater(terms.shape.count(), 1));
}

// The end of the last of some rows, if no page can be missing between them.
const void* readable_until(const void* last_row, int64_t row_bytes, int64_t stride) {
  constexpr int64_t kLeastPage = 4096;
  if (stride <= 0 || stride > kLeastPage) return nullptr;
  return static_cast<const std::byte*>(last_row) + row_bytes;
}

}  // namespace

Reduction::Reduction(const ops::ReductionSpec& spec)
    : kernels_(HOTOPS_FOR_ACTIVE_ISA(reduction_kernels)(spec.formula.index, spec.out.dtype)),
      dtype_(spec.out.dtype),
      count_(spec.terms.shape.count()),
      is_along_rows_(spec.sums_last_axis && count_ > 0),
      is_narrow_(!is_along_rows_ && spec.out.shape.count() <= kFewResults && count_ > kPieceAcross),
      piece_length_(is_along_rows_ ? kPieceAlong : kPieceAcross * (is_narrow_ ? kSideBySide : 1)),
      pieces_(ceil_div(count_, piece_length_)),
      strips_(Walk::over_runs(
          spec.rows.shape, std::array{in_bytes(spec.rows), in_bytes(spec.totals)},
          is_along_rows_ ? std::clamp<int64_t>(kPieceAlong / count_, 1, kWidest) : kWidest)),
      terms_(walk_of(spec.terms)),
      has_dense_strips_(strips_.longest_run() == 1 || strips_.stride_in_run(0) == size_of(dtype_)),
      is_one_group_(!is_along_rows_ && has_dense_strips_ && count_ > 0 && count_ <= kGroupRows &&
                    terms_.longest_run() == count_),
      to_out_(dtype_, strips_.longest_run(), strips_.stride_in_run(1), dtype_),
      scratch_bytes_(greater(to_out_.scratch_bytes(), kPieceAlong * size_of(dtype_))),
      effort_{(spec.formula.is_cheap ? 0.1 : 0.5) * spec.input.shape.count() +
              (is_along_rows_ ? 3.0 : 0.5) * spec.out.shape.count()} {}

void Reduction::gather(std::byte* to, int64_t step, const std::byte* row, int64_t begin,
                       int64_t end) const {
  const int64_t run = terms_.longest_run(), stride = terms_.stride_in_run(1);
  terms_.visit(begin / run, ceil_div(end, run), [&](const Walk::Offsets& at, int64_t, int64_t) {
    const int64_t first = greater(begin, at[0]), last = lesser(end, at[0] + run);
    copy_run(to + (first - begin) * step, step, row + at[1] + (first - at[0]) * stride, stride,
             last - first, dtype_);
  });
}

void Reduction::sum_narrow(double* totals, const std::byte* strip, int64_t width, int64_t begin,
                           int64_t end, std::byte* scratch) const {
  static_assert(kPieceAcross * kSideBySide * kFewResults <= kPieceAlong);
  const int64_t size = size_of(dtype_), row_bytes = width * size, step = strips_.stride_in_run(0);
  const bool is_dense = terms_.longest_run() == count_ && terms_.stride_in_run(1) == row_bytes &&
                        (width == 1 || step == size);
  for (int64_t i = 0; !is_dense && i < width; ++i)
    gather(scratch + i * size, row_bytes, strip + i * step, begin, end);
  const std::byte* next = is_dense ? strip + begin * row_bytes : scratch;
  const auto add = [&](double* to, int64_t count, int64_t side_by_side) {
    const int64_t stride = side_by_side * row_bytes;
    kernels_.add_rows(to, next, stride, count, side_by_side * width, next + count * stride);
    next += count * stride;
  };
  alignas(128) double partial[kSideBySide * kFewResults] = {};
  add(partial, (end - begin) / kSideBySide, kSideBySide);
  add(totals, (end - begin) % kSideBySide, 1);
  for (int64_t j = 0; j < kSideBySide; ++j) {
    std::transform(totals, totals + width, partial + j * width, totals, std::plus());
  }
}

void Reduction::sum_across(double* totals, const std::byte* strip, int64_t width, int64_t begin,
                           int64_t end, std::byte* scratch) const {
  static_assert(kGroupRows * kWidest <= kPieceAlong);
  const int64_t run = terms_.longest_run(), stride = terms_.stride_in_run(1);
  const int64_t size = size_of(dtype_), row_bytes = width * size;
  // A group is copied unless its rows are dense and evenly spaced.
  int64_t copied = 0;
  const auto add_copies = [&] {
    kernels_.add_rows(totals, scratch, row_bytes, std::exchange(copied, 0), width,
                      scratch + scratch_bytes_);
  };
  terms_.visit(begin / run, ceil_div(end, run), [&](const Walk::Offsets& at, int64_t, int64_t) {
    const int64_t last = lesser(end - at[0], run);
    for (int64_t first = greater(begin - at[0], 0); first < last;) {
      const std::byte* const row = strip + at[1] + first * stride;
      const int64_t count = last - first - (at[0] + last == end ? 0 : (last - first) % kGroupRows);
      if (has_dense_strips_ && copied == 0 && count > 0) {
        kernels_.add_rows(totals, row, stride, count, width,
                          readable_until(row + (count - 1) * stride, row_bytes, stride));
        first += count;
      } else {
        copy_run(scratch + copied * row_bytes, size, row, strips_.stride_in_run(0), width, dtype_);
        ++first;
        if (++copied == kGroupRows) add_copies();
      }
    }
  });
  add_copies();
}

void Reduction::sum_piece(double* totals, const std::byte* strip, int64_t width, int64_t piece,
                          std::byte* scratch) const {
  const int64_t begin = piece * piece_length_, end = lesser(count_, begin + piece_length_);
  std::memset(totals, 0, round_up(width * sizeof(double), 128));
  if (count_ == 0) return;
  if (is_narrow_) return sum_narrow(totals, strip, width, begin, end, scratch);
  if (!is_along_rows_) return sum_across(totals, strip, width, begin, end, scratch);
  const int64_t size = size_of(dtype_), step = strips_.stride_in_run(0), length = end - begin;
  if (terms_.longest_run() == count_ && terms_.stride_in_run(1) == size) {
    strip += begin * size;
    const void* readable = readable_until(strip + (width - 1) * step, length * size, step);
    return kernels_.sum_rows(totals, strip, step, width, length, readable);
  }
  for (int64_t i = 0; i < width; ++i, strip += step) {
    gather(scratch, size, strip, begin, end);
    kernels_.sum_rows(totals + i, scratch, 0, 1, length, nullptr);
  }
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
      std::byte* const to = static_cast<std::byte*>(out) + at[1];
      std::byte* const results = to_out_.is_needed() ? own : to;
      alignas(128) double totals[kWidest];
      if (is_one_group_) {
        kernels_.finish_group(results, first + at[0], terms_.stride_in_run(1), count_, width);
      } else if (tasks == 0) {
        sum_piece(totals, first + at[0], width, 0, own);
      } else {
        const double* piece = partial + strip * pieces_ * widest;
        std::copy_n(piece, width, totals);
        for (int64_t i = 1; i < pieces_; ++i) {
          std::transform(totals, totals + width, piece + i * widest, totals, std::plus());
        }
      }
      if (!is_one_group_) kernels_.finish(results, totals, width, count_);
      if (to_out_.is_needed()) to_out_.write(to, width, own);
    });
  });
}

}  // namespace hotops::cpu
