// Products of bfloat16 with AMX. For each stretch of k, the block's columns of `b` are packed into
// strips that stay in the second-level cache, and each group of rows of `a` meets them all from the
// first. With few columns, as when the plan has made a weight its `a`, a group is read where it
// lies, along as much of k as can be.

#include "backends/cpu/product/amx.h"

#include "backends/cpu/product/finish.h"
#include "backends/cpu/product/paths.h"
#include "backends/cpu/product/prefetches.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

// For caches of 48 KiB and 2 MiB, which every core with AMX has.
constexpr int64_t kCopiedDepth = 512;
constexpr int64_t kMostBlockRows = 512, kMostBlockColumns = 384;
constexpr int64_t kPackedBBytes = 512 << 10;
constexpr int64_t kMostDepth = 4096;

bool has_few_columns(const ProductPlan& plan) {
  return plan.n <= kMostAmxStreamedColumns && has_dense_rows(plan.a);
}

// A thread's scratch holds packed `b`, a group of rows of `a`, and the sums: of a group, or with
// several stretches of the block. Spare lines make rows fall into different cache sets.
struct Layout {
  explicit Layout(const ProductPlan& plan)
      : a_stride((plan.depth / kAmxDepth | 1) * kAmxRowBytes),
        sums_stride((ceil_div(plan.most_columns, kAmxColumns) | 1) * kAmxRowBytes),
        a(ceil_div(plan.most_columns, kAmxColumns) * (plan.depth / kAmxDepth) * kAmxTileBytes),
        sums(a + kAmxSquareSide * a_stride),
        end(sums +
            round_up(plan.depth < plan.k ? plan.most_rows : 1, kAmxSquareSide) * sums_stride) {}

  int64_t a_stride, sums_stride, a, sums, end;
};

void pack_strips(std::byte* to, int64_t strip_stride, const Region& from) {
  // Dense rows are read a few at a time across all strips, so that each is read in one go.
  const int64_t slice = has_dense_rows(from.matrix) ? kAmxDepth : from.rows;
  for (int64_t done = 0; done < from.rows; done += slice) {
    const int64_t depth = lesser(slice, from.rows - done);
    for (int64_t column = 0; column < from.columns; column += kAmxColumns) {
      std::byte* const strip = to + column / kAmxColumns * strip_stride;
      if (depth % kAmxDepth != 0) {
        __builtin_memset(strip + strip_stride - kAmxTileBytes, 0, kAmxTileBytes);
      }
      pack_b(as<uint32_t>(strip + done / kAmxDepth * kAmxTileBytes), kAmxColumns,
             {element_at(from.first, from.matrix, done, column), from.matrix, depth,
              lesser(kAmxColumns, from.columns - column)});
    }
  }
}

template <class Tiles>
void multiply(const ProductPlan& plan, const Block& block, std::byte* scratch) {
  const Layout layout(plan);
  Tiles tiles(config_for_rows(block.rows));
  Prefetches next_a, next_b;
  for (int64_t first = 0; first < plan.k; first += plan.depth) {
    const int64_t depth = lesser(plan.depth, plan.k - first), steps = ceil_div(depth, kAmxDepth);
    const int64_t strip_stride = steps * kAmxTileBytes;
    const int64_t group_steps = ceil_div(block.columns, kAmxSquareSide) * steps;
    pack_strips(scratch, strip_stride,
                {element_at(block.b, plan.b, first, 0), plan.b, depth, block.columns});
    next_b.aim_at_b(plan, block, first + depth, ceil_div(block.rows, kAmxSquareSide) * group_steps);

    for (int64_t row = 0; row < block.rows; row += kAmxSquareSide) {
      const int64_t rows = lesser(kAmxSquareSide, block.rows - row);
      const std::byte* a = element_at(block.a, plan.a, row, first);
      int64_t a_stride = plan.a.row_stride;
      if (!has_few_columns(plan) || rows % kAmxRows != 0 || depth % kAmxDepth != 0) {
        pack_amx_rows(scratch + layout.a, layout.a_stride, {a, plan.a, rows, depth});
        a = scratch + layout.a;
        a_stride = layout.a_stride;
      }
      next_a.aim_at_a(plan, block, row + rows, kAmxSquareSide, first, group_steps);
      std::byte* const sums =
          scratch + layout.sums + (plan.depth < plan.k ? row : 0) * layout.sums_stride;
      for (int64_t column = 0; column < block.columns; column += kAmxSquareSide) {
        multiply_square(tiles,
                        {a, a_stride, scratch + column / kAmxColumns * strip_stride, strip_stride,
                         steps, sums + column * sizeof(float), layout.sums_stride, first > 0},
                        rows, block.columns - column, [&]() HOTOPS_INLINE_LAMBDA {
                          next_a.advance();
                          next_b.advance();
                        });
      }
      if (first + depth == plan.k) {
        finish(plan, block,
               Sums<float>{as<float>(sums), layout.sums_stride / int64_t{sizeof(float)}, row, 0,
                           rows, block.columns});
      }
    }
  }
}

void prepare(ProductPlan& plan) {
  plan.kernel = visit_tiles([]<class Tiles>() -> product::Kernel { return multiply<Tiles>; });
  plan.most_columns = lesser(plan.n, kMostBlockColumns);
  const int64_t most_depth = has_few_columns(plan)
                                 ? lesser(kMostDepth, kPackedBBytes / sizeof(BFloat16) / plan.n)
                                 : kCopiedDepth;
  plan.depth = round_up(ceil_div(plan.k, ceil_div(plan.k, most_depth)), kAmxDepth);
  // Each block packs `b` anew, so where that is small, blocks are tall and as wide as it is.
  plan.most_rows = lesser(plan.m, has_few_columns(plan) ? 2 * kMostBlockRows : kMostBlockRows);
  // A narrow block copies as much of `a` as a wide one, for less arithmetic.
  plan.least_shared_columns = has_few_columns(plan) && plan.m >= plan.n ? INT32_MAX
                              : plan.m > kMostAmxStreamedColumns        ? kMostBlockColumns / 2
                                                                        : 2 * kAmxSquareSide;
  plan.scratch_bytes = Layout(plan).end;
}

constexpr KernelDescriptor describe(const char* name, Features features) {
  return {.name = name,
          .features = feature::kAmxBf16 | features,
          .tile = {kAmxSquareSide, kAmxSquareSide},
          .packing = Packing::kAAndB,
          .suits = suits_amx,
          .prepare = prepare};
}

}  // namespace

void pack_amx_rows(std::byte* to, int64_t stride, const Region& from) {
  for (int64_t row = 0; row < from.rows && from.columns % kAmxDepth != 0; ++row) {
    __builtin_memset(to + row * stride + from.columns / kAmxDepth * kAmxRowBytes, 0, kAmxRowBytes);
  }
  pack_a(as<uint32_t>(to), stride / sizeof(uint32_t), from);
}

// Below these sizes, configuring the tiles and padding them take longer than vectors do.
bool suits_amx(const ProductPlan& plan) {
  constexpr float kLeastProducts = 1 << 15;
  return multiplies_bfloat16(plan) && lesser(plan.m, plan.n) > kFewRows && plan.k >= kAmxDepth &&
         static_cast<float>(plan.m) * plan.n * plan.k >= kLeastProducts;
}

constinit const KernelDescriptor kAmx = describe("tiles_amx", 0);
constinit const KernelDescriptor kAmxStandIn = describe("tiles_amx_stand_in", feature::kAmxStandIn);

}  // namespace hotops::cpu::HOTOPS_ISA
