#include <algorithm>

#include "backends/cpu/product/batch.h"
#include "backends/cpu/threads.h"
#include "backends/cpu/workspace.h"

namespace hotops::cpu::product {
namespace {

// With less work than this, a thread does not repay the cost of joining in.
constexpr float kNanosecondsPerThread = 3'000;
// Tasks of about this length let the others make up for a thread that is late.
constexpr float kNanosecondsPerTask = 3'000;
constexpr int64_t kMostTasksPerThread = 8;

// A length cut into nearly equal pieces at multiples of a grain.
struct Cut {
  int64_t length, grain, pieces;

  int64_t most_pieces() const { return ceil_div(length, grain); }
  int64_t start_of(int64_t piece) const {
    if (piece == 0) return 0;
    if (piece == pieces) return length;
    const int64_t grains = most_pieces();
    const auto spare = static_cast<__int128_t>(grains % pieces) * piece / pieces;
    return (grains / pieces * piece + static_cast<int64_t>(spare)) * grain;
  }
};

struct Tasks {
  Cut batch, rows, columns;

  int64_t count() const { return batch.pieces * rows.pieces * columns.pieces; }
};

// Whole matrices are shared first, then columns, and last rows, whose blocks each pack `b` anew.
Tasks cut_into_tasks(const ProductPlan& plan, int threads) {
  Tasks tasks{{plan.batch_size, 1, 1},
              {plan.m, plan.descriptor->tile.rows, ceil_div(plan.m, plan.most_rows)},
              {plan.n, plan.column_grain, ceil_div(plan.n, plan.most_columns)}};
  if (threads == 1) return tasks;
  const int64_t wanted =
      threads * shares_of(plan.nanoseconds / threads, kNanosecondsPerTask, kMostTasksPerThread);
  const auto refine = [&tasks](Cut& cut, int64_t wanted_tasks, int64_t most_pieces) {
    const int64_t pieces = ceil_div(wanted_tasks, tasks.count() / cut.pieces);
    cut.pieces = greater(cut.pieces, lesser(pieces, most_pieces));
  };
  refine(tasks.batch, wanted, plan.batch_size);
  refine(tasks.columns, wanted, plan.n / plan.least_shared_columns);
  // Equal shares for all threads, by the cut that there already is.
  Cut& finest = tasks.columns.pieces > 1 ? tasks.columns : tasks.rows;
  if (tasks.batch.pieces < wanted) {
    refine(finest, round_up(tasks.count(), threads), finest.most_pieces());
  }
  refine(tasks.rows, threads, tasks.rows.most_pieces());
  return tasks;
}

// The rows of `a` in a thread's latest block.
struct LatestRows {
  const std::byte* first;
  int64_t count;
};

void run_task(const ProductPlan& plan, const Tasks& tasks, int64_t task, Block block,
              std::byte* scratch, LatestRows& latest) {
  const int64_t column_piece = task % tasks.columns.pieces;
  const int64_t row_piece = task / tasks.columns.pieces % tasks.rows.pieces;
  const int64_t batch_piece = task / tasks.columns.pieces / tasks.rows.pieces;
  const int64_t row = tasks.rows.start_of(row_piece);
  const int64_t column = tasks.columns.start_of(column_piece);
  block.rows = tasks.rows.start_of(row_piece + 1) - row;
  block.columns = tasks.columns.start_of(column_piece + 1) - column;
  block.a = element_at(block.a, plan.a, row, 0);
  block.b = element_at(block.b, plan.b, 0, column);
  block.out = element_at(block.out, plan.out, row, column);
  if (block.c != nullptr) block.c = element_at(block.c, plan.c, row, column);
  if (plan.batch_rank == 0) {
    block.repeats_a = block.a == latest.first && block.rows == latest.count;
    if (!block.repeats_a) latest = {block.a, block.rows};
  }
  for_each_matrix(plan, block, tasks.batch.start_of(batch_piece),
                  tasks.batch.start_of(batch_piece + 1),
                  [&](const Block& moved) { plan.kernel(plan, moved, scratch); });
}

}  // namespace

void run_as_one_block(const ProductPlan& plan, const void* a, const void* b, const void* c,
                      void* out, double alpha, double beta) {
  alignas(64) std::byte scratch[kStackScratchBytes];
  plan.kernel(plan, whole_matrix(plan, a, b, c, out, alpha, beta), scratch);
}

void run_in_blocks(const ProductPlan& plan, const void* a, const void* b, const void* c, void* out,
                   double alpha, double beta) {
  int threads = threads_for(plan.nanoseconds, kNanosecondsPerThread);
  const Tasks tasks = cut_into_tasks(plan, threads);
  threads = static_cast<int>(lesser(threads, tasks.count()));

  const int64_t share = round_up(plan.scratch_bytes, kPageBytes);
  std::byte* scratch = share > 0 ? workspace(share * threads) : nullptr;
  const Block whole = whole_matrix(plan, a, b, c, out, alpha, beta);
  LatestRows latest[kMaxThreads];
  std::fill_n(latest, threads, LatestRows{});
  parallel_for(tasks.count(), threads,
               [&plan, &latest, tasks, whole, scratch, share](int64_t task, int worker) {
                 run_task(plan, tasks, task, whole, scratch + worker * share, latest[worker]);
               });
}

void run_without_product(const ProductPlan& plan, const void*, const void*, const void* c,
                         void* out, double, double beta) {
  if (plan.m == 0) return;
  // `a` and `b` may be null, so they must not move.
  ProductPlan second_term = plan;
  for (int i = 0; i < plan.batch_rank; ++i) {
    second_term.batch[i].a_stride = second_term.batch[i].b_stride = 0;
  }
  for_each_matrix(
      second_term, whole_matrix(plan, nullptr, nullptr, c, out, 0, beta), 0, plan.batch_size,
      [&](const Block& block) { HOTOPS_FOR_ACTIVE_ISA(write_second_term)(plan, block); });
}

}  // namespace hotops::cpu::product
