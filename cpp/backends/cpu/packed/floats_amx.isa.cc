// Products of packed bfloat16 with AMX, whose tiles of `b` are the strips as they lie.

#include "backends/cpu/packed/floats.h"
#include "backends/cpu/product/prefetches.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

using packed::Plan, packed::Task;

constexpr int64_t kPrefetchBytes = 4 << 10;
// A group of rows of this depth stays in the first-level cache, and a task's sums and two stretches
// of its columns in the second.
constexpr int64_t kMostSteps = 16;
constexpr int64_t kMostRows = 512, kMostColumns = 256;

void prepare_rows(const Plan& plan, const std::byte* a, int64_t rows, std::byte* prepared,
                  std::byte*) {
  pack_amx_rows(prepared, plan.prepared_row_bytes, {a, plan.a, rows, plan.k});
}

// Of the square at `row` and `column`, `steps` from `first`.
HOTOPS_INLINE AmxSquare square_at(const Plan& plan, const Task& task, int64_t row, int64_t column,
                                  int64_t first, int64_t steps) {
  const int64_t strip_stride = plan.panel_bytes / kPanelStrips;
  return {task.prepared + row * plan.prepared_row_bytes + first * kAmxRowBytes,
          plan.prepared_row_bytes,
          task.panels + column / kAmxColumns * strip_stride + first * kAmxTileBytes,
          strip_stride,
          steps,
          task.sums + row * task.sums_stride + column * sizeof(float),
          task.sums_stride,
          first > 0};
}

// One group reads each tile of the weight once, so it goes along all of k, as memory streams.
template <class Tiles>
void stream_weight(const Plan& plan, const Task& task) {
  Tiles tiles(config_for_rows(task.rows));
  for (int64_t column = 0; column < task.columns; column += kAmxSquareSide) {
    const AmxSquare square = square_at(plan, task, 0, column, 0, ceil_div(plan.k, kAmxDepth));
    const int64_t stride = square.strip_stride;
    int64_t ahead = lesser(kPrefetchBytes, stride);
    multiply_square(tiles, square, task.rows, task.columns - column, [&]() HOTOPS_INLINE_LAMBDA {
      if (ahead == stride) ahead += stride;  // on to the next square's strips
      for (const int64_t end = ahead + kAmxTileBytes; ahead < end; ahead += kCacheLineBytes) {
        prefetch_to_l2(address_of(square.b) + ahead);
        prefetch_to_l2(address_of(square.b) + ahead + stride);
      }
    });
  }
}

template <class Tiles>
void multiply_groups(const Plan& plan, const Task& task) {
  const int64_t all_steps = ceil_div(plan.k, kAmxDepth),
                strips = ceil_div(task.columns, kAmxColumns);
  const Matrix a{plan.prepared_row_bytes, 1, DType::kUInt8};
  const Matrix b{plan.panel_bytes / kPanelStrips, 1, DType::kUInt8};
  Prefetches next_a, next_b;
  for (int64_t first = 0; first < all_steps; first += plan.depth) {
    const int64_t steps = lesser(plan.depth, all_steps - first);
    const int64_t next = first + steps < all_steps ? first + steps : 0;
    const int64_t group_steps = ceil_div(strips, 2) * steps;
    next_b.aim(address_of(task.panels) + (next > 0 ? next * kAmxTileBytes : strips * b.row_stride),
               b, strips, plan.depth * kAmxTileBytes,
               ceil_div(task.rows, kAmxSquareSide) * group_steps);
    // A short last group has tiles of its own height, since its sums end where it does.
    for (int64_t row = 0; row < task.rows;) {
      const int64_t rows = lesser(kAmxSquareSide, task.rows - row);
      Tiles tiles(config_for_rows(rows));
      for (; row + rows <= task.rows; row += rows) {
        const int64_t below = row + rows;
        next_a.aim(address_of(task.prepared) + (below < task.rows
                                                    ? below * a.row_stride + first * kAmxRowBytes
                                                    : next * kAmxRowBytes),
                   a, kAmxSquareSide, steps * kAmxRowBytes, group_steps);
        for (int64_t column = 0; column < task.columns; column += kAmxSquareSide) {
          multiply_square(tiles, square_at(plan, task, row, column, first, steps), rows,
                          task.columns - column, [&]() HOTOPS_INLINE_LAMBDA {
                            next_a.advance();
                            next_b.advance();
                          });
        }
      }
    }
  }
}

template <class Tiles>
void multiply(const Plan& plan, const Task& task, std::byte*) {
  task.rows <= kAmxSquareSide ? stream_weight<Tiles>(plan, task)
                              : multiply_groups<Tiles>(plan, task);
}

}  // namespace

void prepare_amx_floats(Plan& plan) {
  const int64_t steps = ceil_div(plan.k, kAmxDepth);
  plan.prepare_rows = prepare_rows;
  visit_tiles([&]<class Tiles>() { plan.multiply = multiply<Tiles>; });
  // An odd number of lines makes rows fall into different cache sets.
  plan.prepared_row_bytes = (steps | 1) * kAmxRowBytes;
  plan.depth = ceil_div(steps, ceil_div(steps, kMostSteps));
  plan.most_rows = kMostRows;
  plan.most_columns = kMostColumns;
  plan.row_nanoseconds = 0.02f * plan.prepared_row_bytes;
  plan.column_nanoseconds = 0.04f * packed::row_bytes_of(plan.form);
  plan.sum_nanoseconds = 0.2f + 0.001f * plan.k;
}

}  // namespace hotops::cpu::HOTOPS_ISA
