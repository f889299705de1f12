#include "backends/cpu/rows/row_loop.h"

#include "backends/cpu/workspace.h"

namespace hotops::cpu {
namespace {

// Short enough for staged runs to stay in the first-level cache.
constexpr int64_t kLongestRun = 4096;
constexpr double kRowNanoseconds = 8, kStagingNanoseconds = 0.5;

}  // namespace

RowLoop RowLoop::by_rows(Tensors tensors, double cost, int64_t scratch_bytes) {
  const RowTensor& first = *tensors.begin();
  const Shape shape = first.tensor.shape.first(first.tensor.rank() - first.row_rank);
  std::array<Shape, Walk::kMaxTensors> strides;
  size_t count = 0;
  for (const RowTensor& part : tensors) {
    strides[count++] = byte_strides(part.tensor, shape.rank(), part.row_rank);
  }
  return {Walk::over_positions(shape, {strides.data(), count}), tensors, false, cost,
          scratch_bytes};
}

RowLoop RowLoop::by_elements(Tensors tensors, double cost) {
  const Shape& shape = tensors.begin()->tensor.shape;
  std::array<Shape, Walk::kMaxTensors> strides;
  size_t count = 0;
  for (const RowTensor& part : tensors) strides[count++] = byte_strides(part.tensor, shape.rank());
  return {Walk::over_runs(shape, {strides.data(), count}, kLongestRun), tensors, true, cost, 0};
}

RowLoop::RowLoop(const Walk& walk, Tensors tensors, bool rows_are_runs, double cost,
                 int64_t scratch_bytes)
    : rows_are_runs_(rows_are_runs), worker_bytes_(round_up(scratch_bytes, 64)), walk_(walk) {
  for (const RowTensor& part : tensors) {
    const int i = count_++;
    if (!part.tensor) continue;
    const DType own = part.tensor.dtype;
    const DType wanted = part.kernel_dtype == DType::kNone ? own : part.kernel_dtype;
    stagings_[i] = rows_are_runs ? Staging(own, walk.longest_run(), walk.stride_in_run(i), wanted)
                                 : Staging(part.tensor, part.row_rank, wanted);
    roles_[i] = part.role;
    staging_offsets_[i] = worker_bytes_;
    worker_bytes_ += stagings_[i].scratch_bytes();
    if (stagings_[i].is_needed() && own == wanted) cost += kStagingNanoseconds;
  }
  is_one_plain_row_ = walk.steps() == 1 && worker_bytes_ == 0;
  effort_ = {cost * tensors.begin()->tensor.shape.count() + kRowNanoseconds * walk.steps()};
}

void RowLoop::run_rows(const Pointers& data, const void* kernel, Invoke invoke) const {
  const int threads = static_cast<int>(lesser(effort_.threads(), greater(walk_.steps(), 1)));
  std::byte* const memory = worker_bytes_ != 0 ? workspace(worker_bytes_, threads) : nullptr;
  walk_.share(threads, [&](int64_t begin, int64_t end, int worker) {
    std::byte* const scratch = memory + worker * worker_bytes_;
    // A row that repeats, such as a weight, is staged once.
    const std::byte* staged[Walk::kMaxTensors] = {};
    int64_t staged_length = 0;
    walk_.visit(begin, end, [&](const Walk::Offsets& offsets, int64_t run_length, int64_t step) {
      const auto length_of = [&](int i) {
        return rows_are_runs_ ? run_length : stagings_[i].length();
      };
      const auto row_of = [&](int i) {
        return static_cast<std::byte*>(const_cast<void*>(data[i])) + offsets[i];
      };
      Row row{{}, length_of(0), step, scratch};
      for (int i = 0; i < count_; ++i) {
        row.data[i] = row_of(i);
        if (!stagings_[i].is_needed()) continue;
        row.data[i] = scratch + staging_offsets_[i];
        if (roles_[i] == Role::kOutput || (staged[i] == row_of(i) && staged_length == run_length))
          continue;
        stagings_[i].read(staged[i] = row_of(i), length_of(i), scratch + staging_offsets_[i]);
      }
      staged_length = run_length;
      invoke(kernel, row);
      for (int i = 0; i < count_; ++i) {
        if (roles_[i] == Role::kInput || !stagings_[i].is_needed()) continue;
        stagings_[i].write(row_of(i), length_of(i), scratch + staging_offsets_[i]);
      }
    });
  });
}

}  // namespace hotops::cpu
