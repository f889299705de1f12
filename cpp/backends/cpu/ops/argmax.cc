#include "backends/cpu/kernels/argmax.h"

#include <cstring>
#include <optional>

#include "backends/cpu/backend.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/rows/row_loop.h"
#include "ops/checks.h"
#include "ops/views.h"
#include "schemas/argmax.h"

namespace hotops::cpu {
namespace {

// Searches all of a tensor that is not dense, in row-major order and a bufferful at a time. The
// buffer starts with the best element so far, which so wins ties.
class PiecewiseSearch {
 public:
  explicit PiecewiseSearch(const Operand& input)
      : walk_(Walk::over_runs(
            input.shape,
            std::array{row_major_strides(input.shape), byte_strides(input, input.rank())},
            kLongestRun)),
        dtype_(input.dtype),
        effort_{static_cast<double>(input.shape.count())} {}

  int64_t run(ArgmaxKernel kernel, const void* input) const {
    const auto* const first = static_cast<const std::byte*>(input);
    const int64_t size = size_of(dtype_);
    alignas(64) std::byte buffer[2 * kLongestRun * sizeof(int64_t)];
    std::memcpy(buffer, first, size);
    int64_t best = 0, searched = 0, held = 1;
    walk_.visit(0, walk_.steps(), [&](const Walk::Offsets& offsets, int64_t length, int64_t step) {
      copy_run(buffer + held * size, size, first + offsets[1], walk_.stride_in_run(1), length,
               dtype_);
      held += length;
      if (held <= kLongestRun && step + 1 < walk_.steps()) return;
      if (const int64_t winner = kernel(buffer, held); winner > 0) {
        std::memcpy(buffer, buffer + winner * size, size);
        best = searched + winner - 1;
      }
      searched += std::exchange(held, 1) - 1;
    });
    return best;
  }
  bool is_long() const { return effort_.is_long(); }

 private:
  static constexpr int64_t kLongestRun = 1024;

  Walk walk_;
  DType dtype_;
  Effort effort_;
};

RowLoop plan_rows(const ops::Argmax::Spec& spec) {
  constexpr double kCost = 0.1;
  if (!spec.dim) {
    return RowLoop::by_rows(
        {{spec.input, Role::kInput, spec.input.rank()}, {spec.out, Role::kOutput, 0}}, kCost);
  }
  const int axis = ops::normalize_axis("dim", *spec.dim, spec.input);
  return RowLoop::by_rows({{ops::with_axis_last(spec.input, axis)},
                           {spec.keepdim ? ops::with_axis_last(spec.out, axis) : spec.out,
                            Role::kOutput, spec.keepdim}},
                          kCost);
}

class Argmax {
 public:
  explicit Argmax(const ops::Argmax::Spec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(argmax_kernel)(spec.input.dtype)),
        out_dtype_(spec.out.dtype) {
    if (!spec.dim && Staging(spec.input, spec.input.rank(), spec.input.dtype).is_needed()) {
      search_.emplace(spec.input);
    } else {
      loop_.emplace(plan_rows(spec));
    }
  }

  void run(const ops::Argmax::Args& args) const {
    if (search_) return write_index(args.out, out_dtype_, search_->run(kernel_, args.input));
    loop_->run({args.input, args.out}, [&](const Row& row) {
      write_index(row.data[1], out_dtype_, kernel_(row.data[0], row.length));
    });
  }
  bool is_long() const { return search_ ? search_->is_long() : loop_->is_long(); }

 private:
  ArgmaxKernel kernel_;
  DType out_dtype_;
  std::optional<PiecewiseSearch> search_;
  std::optional<RowLoop> loop_;
};

const Registration<ops::Argmax, Argmax> registration(backend());

}  // namespace
}  // namespace hotops::cpu
