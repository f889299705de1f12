#pragma once

#include <initializer_list>

#include "backends/cpu/rows/staging.h"
#include "core/schema.h"

namespace hotops::cpu {

// A tensor's part in a RowLoop. An absent one reaches the kernel as null.
struct RowTensor {
  const Operand& tensor;
  Role role = Role::kInput;
  int row_rank = 1;                   // how many of its last axes make a row
  DType kernel_dtype = DType::kNone;  // by default its own
};

// What a kernel gets: each tensor's row, dense and in the kernel's dtype.
struct Row {
  std::array<void*, Walk::kMaxTensors> data;
  int64_t length;  // of the first tensor's row
  int64_t index;   // in row-major order; only for `by_rows`
  std::byte* scratch;
};

// Runs a kernel over the rows of tensors with any strides, on threads where the work is large.
// The first tensor sets the shape, and the others broadcast to it.
class RowLoop {
 public:
  using Tensors = std::initializer_list<RowTensor>;
  using Pointers = std::array<const void*, Walk::kMaxTensors>;

  // `cost` is in nanoseconds per element of the first tensor.
  static RowLoop by_rows(Tensors tensors, double cost, int64_t scratch_bytes = 0);
  // For a kernel that treats all elements alike, so that any run of them may be a row.
  static RowLoop by_elements(Tensors tensors, double cost);

  bool is_long() const { return effort_.is_long(); }

  // `kernel(row)` must not throw.
  template <class Kernel>
  void run(const Pointers& data, const Kernel& kernel) const {
    if (is_one_plain_row_) {
      return kernel(
          Row{std::bit_cast<decltype(Row::data)>(data), stagings_[0].length(), 0, nullptr});
    }
    run_rows(data, &kernel, [](const void* erased, const Row& row) {
      (*static_cast<const Kernel*>(erased))(row);
    });
  }

 private:
  using Invoke = void (*)(const void* kernel, const Row&);

  RowLoop(const Walk& walk, Tensors tensors, bool rows_are_runs, double cost,
          int64_t scratch_bytes);
  void run_rows(const Pointers& data, const void* kernel, Invoke invoke) const;

  bool is_one_plain_row_, rows_are_runs_;
  int count_ = 0;
  Staging stagings_[Walk::kMaxTensors];
  Role roles_[Walk::kMaxTensors] = {};
  int64_t staging_offsets_[Walk::kMaxTensors] = {};
  int64_t worker_bytes_;
  Effort effort_;
  Walk walk_;
};

}  // namespace hotops::cpu
