#include "backends/cpu/packed/driver.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/threads.h"
#include "backends/cpu/workspace.h"

namespace hotops::cpu::packed {
namespace {

using product::Corner;

// With less work than this, a thread does not repay the cost of joining in.
constexpr float kNanosecondsPerThread = 1'500;
// Tasks of about this length let the others make up for a thread that is late.
constexpr float kNanosecondsPerTask = 2'000;
constexpr int64_t kMostTasksPerThread = 16;
// A task that is read as several streams needs to be longer, since each starts cold.
constexpr float kNanosecondsPerStreamedTask = 16'000;
constexpr int64_t kMostStreamedColumns = 1024;
// Up to this, each thread prepares all rows for itself, which is quicker than a join.
constexpr float kMostRepeatedNanoseconds = 3'000;

// Threads share up to this many parts at a time, which bounds the workspace.
constexpr int kMostParts = 32;
constexpr int64_t kMostPreparedBytes = 8 << 20;
constexpr int64_t kLineBytes = 64;

bool has_gate(const Plan& plan) { return plan.epilogue.gate != ops::Gate::kNone; }
int64_t sum_size(const Plan& plan) { return size_of(accumulation_dtype(plan.epilogue.out.dtype)); }

float nanoseconds_of(const Plan& plan, float matrices, float rows) {
  const float columns = (has_gate(plan) ? 2.0f : 1.0f) * plan.n;
  return (matrices * plan.column_nanoseconds + rows * plan.sum_nanoseconds) * columns;
}

void prepare_no_terms(Plan& plan) {
  plan.multiply = [](const Plan&, const Task& task, std::byte*) {
    std::memset(task.sums, 0, task.rows * task.sums_stride);
  };
  plan.most_rows = plan.most_columns = 64;
  plan.sum_nanoseconds = 0.2f;
}

constexpr KernelDescriptor kNoTerms = {
    .name = "", .tile = {1, 16}, .packing = nullptr, .prepare = prepare_no_terms};

// Some rows of one matrix.
struct Part {
  const std::byte* a;
  const std::byte* b;
  Corner corner;
  int64_t rows;
  int64_t prepared_offset;
};

// One call. A thread's share of the workspace is its sums, the kernel's scratch, and perhaps its
// own prepared rows. Otherwise those follow the last share.
class Call {
 public:
  Call(const Plan& plan, int64_t matrices, int64_t rows)
      : plan_(plan),
        group_(plan.descriptor->tile.rows),
        panel_(plan.descriptor->tile.columns),
        threads_(threads_for(nanoseconds_of(plan, matrices, rows), kNanosecondsPerThread)),
        repeats_(threads_ == 1 || rows * plan.row_nanoseconds <= kMostRepeatedNanoseconds),
        is_streamed_(rows <= matrices * plan.most_streamed_rows),
        most_columns_(is_streamed_ ? kMostStreamedColumns : plan.most_columns) {
    // A gate's second half may start within a panel. Rows also fall into different cache sets.
    sums_stride_ = round_up((most_columns_ + panel_) * sum_size(plan), kLineBytes) + kLineBytes;
    sums_bytes_ = lesser(rows, plan.most_rows) * sums_stride_;
    scratch_at_ = (has_gate(plan) ? 2 : 1) * sums_bytes_;
    const int64_t scratch_end = scratch_at_ + round_up(plan.scratch_bytes, kLineBytes);
    room_ = lesser(rows + matrices * (group_ - 1),
                   greater(plan.most_rows, kMostPreparedBytes / (plan.prepared_row_bytes + 1)));
    const int64_t prepared_bytes = room_ * plan.prepared_row_bytes;
    share_ = round_up(scratch_end + (repeats_ ? prepared_bytes : 0), product::kPageBytes);
    memory_ = workspace(share_ + (repeats_ ? 0 : ceil_div(prepared_bytes, threads_)), threads_);
    prepared_ = memory_ + (repeats_ ? scratch_end : threads_ * share_);
  }

  // Cuts the matrix into nearly equal parts, since a short one would read the weight for little.
  void add(const std::byte* a, const std::byte* b, const Corner& corner, int64_t rows) {
    const int64_t most = rows <= plan_.most_rows
                             ? rows
                             : round_up(ceil_div(rows, ceil_div(rows, plan_.most_rows)), group_);
    for (int64_t first = 0; first < rows; first += most) {
      const int64_t count = lesser(most, rows - first), padded = round_up(count, group_);
      if (count_ == kMostParts || taken_ + padded > room_) flush();
      parts_[count_++] = {element_at(a, plan_.a, first, 0), b,
                          moved(corner, plan_.epilogue, first, 0), count,
                          taken_ * plan_.prepared_row_bytes};
      taken_ += padded;
      rows_ += count;
    }
  }

  void flush() {
    if (count_ == 0) return;
    if (!repeats_ && plan_.prepare_rows != nullptr) prepare_together();
    multiply();
    count_ = rows_ = taken_ = 0;
  }

 private:
  std::byte* scratch(int worker) const { return memory_ + worker * share_ + scratch_at_; }
  std::byte* prepared(const Part& part, int worker) const {
    return prepared_ + (repeats_ ? worker * share_ : 0) + part.prepared_offset;
  }

  void prepare_group(const Part& part, int64_t first, int worker) const {
    plan_.prepare_rows(plan_, element_at(part.a, plan_.a, first, 0),
                       lesser(group_, part.rows - first),
                       prepared(part, worker) + first * plan_.prepared_row_bytes, scratch(worker));
  }

  void prepare_together() const {
    const int threads = shares_of(rows_ * plan_.row_nanoseconds, kNanosecondsPerThread, threads_);
    parallel_for(taken_ / group_, threads, [this](int64_t group, int worker) {
      const Part* part = parts_;
      int64_t first = group * group_;
      for (; first >= part->rows; ++part) first -= round_up(part->rows, group_);
      prepare_group(*part, first, worker);
    });
  }

  void multiply() {
    const float nanoseconds = nanoseconds_of(plan_, count_, rows_);
    const int threads = shares_of(nanoseconds, kNanosecondsPerThread, threads_);
    const float least = is_streamed_ ? (has_gate(plan_) ? 2 : 1) * kNanosecondsPerStreamedTask
                                     : kNanosecondsPerTask;
    const int64_t tasks_per_thread =
        threads == 1 ? 1 : shares_of(nanoseconds / threads, least, kMostTasksPerThread);
    panels_ = ceil_div(plan_.n, panel_);
    cuts_ = lesser(panels_, threads * ceil_div(tasks_per_thread, count_));
    std::fill_n(prepared_parts_, threads, repeats_ && plan_.prepare_rows != nullptr ? 0 : ~0u);
    parallel_for(count_ * cuts_, threads, [this](int64_t task, int worker) { run(task, worker); });
  }

  void run(int64_t task, int worker) {
    const int64_t index = task / cuts_, cut = task % cuts_;
    const Part& part = parts_[index];
    if ((prepared_parts_[worker] >> index & 1) == 0) {
      for (int64_t row = 0; row < part.rows; row += group_) prepare_group(part, row, worker);
      prepared_parts_[worker] |= 1u << index;
    }
    const auto start_of = [this](int64_t at) {
      return (panels_ / cuts_ * at + panels_ % cuts_ * at / cuts_) * panel_;
    };
    const int64_t start = start_of(cut), end = lesser(plan_.n, start_of(cut + 1));
    const int64_t calls = ceil_div(end - start, most_columns_);
    const int64_t most = round_up(ceil_div(end - start, calls), panel_);
    std::byte* const sums = memory_ + worker * share_;
    for (int64_t first = start; first < end; first += most) {
      const int64_t count = lesser(most, end - first);
      product::RawSums raw{sum_columns(part, first, count, sums, worker), nullptr, sums_stride_,
                           part.rows, count};
      if (has_gate(plan_)) {
        raw.second_half = sum_columns(part, plan_.n + first, count, sums + sums_bytes_, worker);
      }
      plan_.apply_epilogue(plan_.epilogue, moved(part.corner, plan_.epilogue, 0, first), raw);
    }
  }

  // Returns where in `sums` those of column `first` are.
  std::byte* sum_columns(const Part& part, int64_t first, int64_t count, std::byte* sums,
                         int worker) const {
    const int64_t skipped = first % panel_;
    const Task task{part.a,          prepared(part, worker),
                    part.rows,       part.b + first / panel_ * plan_.panel_bytes,
                    skipped + count, sums,
                    sums_stride_};
    plan_.multiply(plan_, task, scratch(worker));
    return sums + skipped * sum_size(plan_);
  }

  const Plan& plan_;
  const int64_t group_, panel_;
  const int threads_;
  const bool repeats_, is_streamed_;
  const int64_t most_columns_;
  int64_t sums_stride_, sums_bytes_, scratch_at_, share_;
  std::byte* memory_;
  std::byte* prepared_;
  int64_t room_, taken_ = 0;  // prepared rows, in whole groups
  int64_t count_ = 0, rows_ = 0;
  int64_t panels_, cuts_;
  Part parts_[kMostParts];
  alignas(kLineBytes) uint32_t prepared_parts_[kMaxThreads];  // by thread, a bit for each part
};

}  // namespace

Driver::Driver(const ops::Product& given, const WeightForm& form, KernelList kernels,
               const Packing* packing) {
  plan_.form = form;
  plan_.m = given.m;
  plan_.n = given.n;
  plan_.k = given.k;
  // Without terms `a` and `b` may be null, so they must not move.
  if (given.k > 0) plan_.a = product::in_bytes(given.a);
  if (given.k == 1) plan_.a.column_stride = size_of(given.a.dtype);
  plan_.b = product::in_bytes(given.b);
  plan_.epilogue = product::epilogue_of(given);
  plan_.apply_epilogue = HOTOPS_FOR_ACTIVE_ISA(apply_epilogue);
  plan_.descriptor = &kNoTerms;
  if (given.m == 0 || given.n == 0 ||
      std::count(given.batch_shape, given.batch_shape + given.batch_rank, 0) > 0) {
    batch_size_ = 0;
    return;
  }
  take_batch(given);
  if (given.k > 0) {
    const auto takes = [&](const KernelDescriptor& kernel) {
      return kernel.packing == packing && (kernel.suits == nullptr || kernel.suits(plan_)) &&
             can_run(kernel, form);
    };
    while (!takes(**kernels)) ++kernels;
    plan_.descriptor = *kernels;
    plan_.panel_bytes = packing != nullptr ? packing->panel_bytes(form)
                                           : plan_.descriptor->tile.columns * plan_.b.column_stride;
  }
  plan_.descriptor->prepare(plan_);
}

// Matrices whose rows follow on from each other are one taller matrix.
void Driver::take_batch(const ops::Product& given) {
  product::Epilogue& epilogue = plan_.epilogue;
  for (int i = given.batch_rank - 1; i >= 0; --i) {
    if (given.batch_shape[i] == 1) continue;
    const auto stride = [i](const ops::MatrixStack& stack) {
      return stack.batch_strides[i] * size_of(stack.dtype);
    };
    const Axis axis{given.batch_shape[i], given.k > 0 ? stride(given.a) : 0, stride(given.c),
                    stride(given.residual), stride(given.out)};
    const int64_t m = plan_.m;
    if (m == 1) {
      plan_.a.row_stride = axis.a_stride;
      epilogue.c.row_stride = axis.c_stride;
      epilogue.residual.row_stride = axis.residual_stride;
      epilogue.out.row_stride = axis.out_stride;
    }
    if (axis.a_stride == m * plan_.a.row_stride && axis.c_stride == m * epilogue.c.row_stride &&
        axis.residual_stride == m * epilogue.residual.row_stride &&
        axis.out_stride == m * epilogue.out.row_stride) {
      plan_.m *= axis.length;
    } else {
      batch_[batch_rank_++] = axis;
      batch_size_ *= axis.length;
    }
  }
}

bool Driver::is_long() const {
  const auto matrices = static_cast<float>(batch_size_);
  return nanoseconds_of(plan_, matrices, matrices * plan_.m) > product::kLongNanoseconds;
}

void Driver::run(const void* a, const void* b, const void* c, const void* residual,
                 void* out) const {
  if (batch_size_ == 0) return;
  const auto if_present = [](const void* operand, const product::Matrix& matrix) {
    return matrix.dtype == DType::kNone ? nullptr : static_cast<const std::byte*>(operand);
  };
  Call call(plan_, batch_size_, batch_size_ * plan_.m);
  for (int64_t matrix = 0; matrix < batch_size_; ++matrix) {
    const auto* rows = static_cast<const std::byte*>(a);
    Corner corner{if_present(c, plan_.epilogue.c), if_present(residual, plan_.epilogue.residual),
                  static_cast<std::byte*>(out)};
    int64_t rest = matrix;
    for (const Axis& axis : std::span(batch_, batch_rank_)) {
      const int64_t steps = rest % axis.length;
      rest /= axis.length;
      rows += steps * axis.a_stride;
      if (corner.c != nullptr) corner.c += steps * axis.c_stride;
      if (corner.residual != nullptr) corner.residual += steps * axis.residual_stride;
      corner.out += steps * axis.out_stride;
    }
    call.add(rows, static_cast<const std::byte*>(b), corner, plan_.m);
  }
  call.flush();
}

void Driver::run(std::span<const product::Block> matrices) const {
  int64_t rows = 0;
  for (const product::Block& matrix : matrices) rows += matrix.rows;
  if (batch_size_ == 0 || rows == 0) return;
  Call call(plan_, matrices.size(), rows);
  for (const product::Block& matrix : matrices) {
    call.add(matrix.a, matrix.b, {matrix.c, nullptr, matrix.out}, matrix.rows);
  }
  call.flush();
}

}  // namespace hotops::cpu::packed
