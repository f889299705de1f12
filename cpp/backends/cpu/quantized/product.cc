#include "backends/cpu/quantized/product.h"

#include <vector>

#include "backends/cpu/product/batch.h"
#include "backends/cpu/threads.h"
#include "backends/cpu/workspace.h"

namespace hotops::cpu {
namespace {

using product::Block;
using quantized::QuantizedPlan;

// With less work than this, a thread does not repay the cost of joining in.
constexpr float kNanosecondsPerThread = 1'500;
// Tasks of about this length let the others make up for a thread that is late.
constexpr float kNanosecondsPerTask = 2'000;
constexpr int64_t kMostTasksPerThread = 16;
constexpr int64_t kRowsRoundedAtOnce = 8;

// Threads share up to this many parts at a time, which bounds the workspace.
constexpr int kMostParts = 32;
constexpr int64_t kMostRoundedBytes = 8 << 20;

// Few enough rows of one matrix for one block.
struct Part {
  Block block;
  int64_t rounded_offset;
};

float nanoseconds_of(const QuantizedPlan& plan, float parts, float rows) {
  return (parts * plan.column_nanoseconds + rows * plan.output_nanoseconds) * plan.n;
}

Block rows_of(const QuantizedPlan& plan, Block block, int64_t first, int64_t count) {
  block.a = element_at(block.a, plan.a, first, 0);
  block.out = element_at(block.out, plan.out, first, 0);
  if (block.c != nullptr) block.c = element_at(block.c, plan.c, first, 0);
  block.rows = lesser(count, block.rows - first);
  return block;
}

Block columns_of(const QuantizedPlan& plan, Block block, int64_t first, int64_t count) {
  block.b = element_at(block.b, plan.b, 0, first);
  block.out = element_at(block.out, plan.out, 0, first);
  if (block.c != nullptr) block.c = element_at(block.c, plan.c, 0, first);
  block.columns = lesser(count, block.columns - first);
  return block;
}

// The workspace of a call: each thread's scratch, and then the rounded rows.
struct Crew {
  int threads;
  int64_t share;
  std::byte* memory;

  std::byte* scratch(int worker) const { return memory + worker * share; }
  std::byte* rounded() const { return scratch(threads); }
};

void round_parts(const QuantizedPlan& plan, std::span<const Part> parts, int64_t rows,
                 const Crew& crew) {
  int64_t slices = 0;
  for (const Part& part : parts) {
    slices = greater(slices, ceil_div(part.block.rows, kRowsRoundedAtOnce));
  }
  const int threads =
      shares_of(rows * plan.rounding_nanoseconds, kNanosecondsPerThread, crew.threads);
  parallel_for(parts.size() * slices, threads, [&](int64_t task, int worker) {
    const Part& part = parts[task / slices];
    const int64_t first = task % slices * kRowsRoundedAtOnce;
    if (first >= part.block.rows) return;
    plan.round_rows(plan, rows_of(plan, part.block, first, kRowsRoundedAtOnce),
                    crew.rounded() + part.rounded_offset + first * plan.rounded_row_bytes,
                    crew.scratch(worker));
  });
}

void multiply_parts(const QuantizedPlan& plan, std::span<const Part> parts, int64_t rows,
                    Crew crew) {
  const int64_t count = parts.size(), grains = ceil_div(plan.n, plan.column_grain);
  const float nanoseconds = nanoseconds_of(plan, count, rows);
  const int threads = shares_of(nanoseconds, kNanosecondsPerThread, crew.threads);
  const int64_t tasks_per_thread =
      threads == 1 ? 1 : shares_of(nanoseconds / threads, kNanosecondsPerTask, kMostTasksPerThread);
  const int64_t cuts = lesser(grains, threads * ceil_div(tasks_per_thread, count));
  parallel_for(count * cuts, threads, [&plan, parts, crew, grains, cuts](int64_t task, int worker) {
    const auto start_of = [&](int64_t cut) {
      return (grains / cuts * cut + grains % cuts * cut / cuts) * plan.column_grain;
    };
    const Part& part = parts[task / cuts];
    const int64_t first = start_of(task % cuts), end = start_of(task % cuts + 1);
    plan.multiply(plan, columns_of(plan, part.block, first, end - first),
                  crew.rounded() + part.rounded_offset, crew.scratch(worker));
  });
}

}  // namespace

QuantizedProduct::QuantizedProduct(const ops::Product& given, ops::BlockFormat format,
                                   bool may_fuse) {
  if (!product::describe(plan_, given)) return;
  const float matrices = static_cast<float>(plan_.batch_size);
  if (plan_.k == 0) {
    plan_.nanoseconds = matrices * plan_.m * plan_.n;
    return;
  }
  plan_.format = format;
  plan_.blocks = plan_.k / block_length(format);
  plan_.row_bytes = plan_.blocks * block_bytes(format);
  HOTOPS_FOR_ACTIVE_ISA(choose_quantized_kernels)(plan_,
                                                  may_fuse && has_byte_dot_product(active_isa()));
  plan_.nanoseconds = nanoseconds_of(plan_, matrices, matrices * plan_.m);
}

void QuantizedProduct::run(const void* a, const void* b, const void* c, void* out) const {
  if (plan_.k == 0) return product::run_without_product(plan_, a, b, c, out, 0, 1);
  const Block whole = product::whole_matrix(plan_, a, b, c, out, 1, 1);
  if (plan_.batch_rank == 0) return run({&whole, 1});
  std::vector<Block> matrices;
  product::for_each_matrix(plan_, whole, 0, plan_.batch_size,
                           [&](const Block& matrix) { matrices.push_back(matrix); });
  run(matrices);
}

void QuantizedProduct::run(std::span<const Block> matrices) const {
  const QuantizedPlan& plan = plan_;
  int64_t all_rows = 0;
  for (const Block& matrix : matrices) all_rows += matrix.rows;
  const int64_t most_rows =
      lesser(all_rows, greater(plan.most_rows, kMostRoundedBytes / plan.rounded_row_bytes));
  Crew crew;
  crew.threads =
      threads_for(nanoseconds_of(plan, matrices.size(), all_rows), kNanosecondsPerThread);
  crew.share = round_up(plan.scratch_bytes, product::kPageBytes);
  crew.memory = workspace(crew.share + ceil_div(most_rows * plan.rounded_row_bytes, crew.threads),
                          crew.threads);

  alignas(Part) std::byte storage[kMostParts * sizeof(Part)];
  Part* const parts = reinterpret_cast<Part*>(storage);
  int64_t count = 0, rows = 0;
  const auto flush = [&] {
    round_parts(plan, {parts, parts + count}, rows, crew);
    multiply_parts(plan, {parts, parts + count}, rows, crew);
    count = rows = 0;
  };
  for (const Block& matrix : matrices) {
    for (int64_t first = 0; first < matrix.rows; first += plan.most_rows) {
      const Block block = rows_of(plan, matrix, first, plan.most_rows);
      if (count == kMostParts || rows + block.rows > most_rows) flush();
      new (parts + count++) Part{block, rows * plan.rounded_row_bytes};
      rows += block.rows;
    }
  }
  if (count > 0) flush();
}

}  // namespace hotops::cpu
