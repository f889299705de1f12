// A convolution as products. A task gathers the patches of a tile of positions, and multiplies the
// weights of a group by them.

#include <algorithm>

#include "backends/cpu/convolution/kernels.h"
#include "backends/cpu/convolution/step.h"
#include "backends/cpu/product/batch.h"
#include "backends/cpu/rows/strided_copy.h"
#include "ops/convolution_geometry.h"

namespace hotops::cpu::convolution {
namespace {

using product::ProductPlan;

constexpr int64_t kPatchBytes = 256 << 10, kLeastTile = 96, kLargestTile = 512;
// Images with fewer positions share tiles.
constexpr int64_t kFewPositions = 64;
// Rows are odd multiples of this many elements apart, so that they fall into different cache sets.
constexpr int64_t kLine = 16;

// The axis along which patches are copied, which is also the dense one of a tile.
enum class Along { kPositions, kChannels, kTaps };

Along best_axis(const ConvolutionPiece& piece) {
  constexpr int64_t kWorthVectors = 8;
  const ConvolutionAxis& x = piece.axes[2];
  if (piece.input.channel == 1 && piece.in_channels >= kWorthVectors) return Along::kChannels;
  const bool has_runs = x.stride <= 2 && x.outputs > kWorthVectors;
  return !has_runs && x.dilation == 1 && x.taps >= kWorthVectors ? Along::kTaps : Along::kPositions;
}

// Cuts `length` into the fewest equal pieces of at most `most`, at multiples of `grain`.
int64_t even_piece(int64_t length, int64_t most, int64_t grain) {
  return lesser(most, round_up(ceil_div(length, ceil_div(length, most)), grain));
}

// Computes part `part` of `parts` of the caller's rows, on this thread.
void multiply(const ProductPlan& plan, const product::Block& whole, int64_t part, int64_t parts,
              std::byte* scratch) {
  const int64_t row_grain = plan.descriptor->tile.rows, column_grain = plan.column_grain;
  ops::IndexRange rows{0, plan.m}, columns{0, plan.n};
  ops::IndexRange& cut = plan.is_transposed ? columns : rows;
  const int64_t share =
      round_up(ceil_div(cut.end, parts), plan.is_transposed ? column_grain : row_grain);
  cut = {part * share, lesser(cut.end, (part + 1) * share)};
  if (cut.begin >= cut.end) return;
  const int64_t height = even_piece(rows.end - rows.begin, plan.most_rows, row_grain);
  const int64_t width = even_piece(columns.end - columns.begin, plan.most_columns, column_grain);
  for (int64_t row = rows.begin; row < rows.end; row += height) {
    for (int64_t column = columns.begin; column < columns.end; column += width) {
      product::Block block = whole;
      block.rows = lesser(height, rows.end - row);
      block.columns = lesser(width, columns.end - column);
      block.a = element_at(block.a, plan.a, row, 0);
      block.b = element_at(block.b, plan.b, 0, column);
      block.out = element_at(block.out, plan.out, row, column);
      if (block.c != nullptr) block.c = element_at(block.c, plan.c, row, column);
      plan.kernel(plan, block, scratch);
    }
  }
}

class Patches final : public Step {
 public:
  explicit Patches(const ConvolutionPiece& piece)
      : p_(piece),
        size_(size_of(piece.dtype)),
        along_(best_axis(piece)),
        copy_(HOTOPS_FOR_ACTIVE_ISA(box_copier)(piece.dtype)),
        joint_images_(piece.positions() < kFewPositions ? piece.images : 1),
        positions_(joint_images_ * piece.positions()) {
    const auto& [z, y, x] = p_.axes;
    const int64_t terms = p_.terms(), rows = p_.out_channels;
    if (terms > INT64_MAX >> 16) throw std::bad_alloc();
    plan_weights();
    out_step_ = ops::even_step({joint_images_, z.outputs, y.outputs, x.outputs},
                               {p_.out.image, z.out_step, y.out_step, x.out_step});
    tile_ = lesser(positions_, std::clamp(kPatchBytes / (terms * size_), kLeastTile, kLargestTile));
    if (const ProductPlan trial = plan_product(tile_); !trial.is_transposed) {
      tile_ = trial.most_columns;
    }
    tile_ = even_piece(positions_, tile_, kLine);
    tiles_ = ceil_div(positions_, tile_);
    whole_ = plan_product(tile_);
    last_ = plan_product(positions_ - (tiles_ - 1) * tile_);

    const int64_t lines = along_ == Along::kPositions ? terms : tile_;
    patches_offset_ = round_up(greater(whole_.scratch_bytes, last_.scratch_bytes), 64);
    results_offset_ = patches_offset_ + round_up(lines * pitch() * size_, 64);
    worker_bytes =
        round_up(results_offset_ + (out_step_ ? 0 : rows * tile_ * size_), product::kPageBytes);
    name = whole_.descriptor->name;
    effort = {(whole_.nanoseconds + 0.2 * terms * tile_) * tiles_ * p_.groups * p_.images /
              joint_images_};
  }

  void run(const Call& call) const override {
    const std::byte* weights = call.weight + p_.weight_offset * size_;
    if (weight_copy_) {
      weight_copy_->run(call.shared, weights, call.threads);
      weights = call.shared;
    }
    // A tile's rows are shared only to even out the threads, since each share gathers it anew.
    const int64_t tiles = p_.images / joint_images_ * p_.groups * tiles_;
    const int64_t threads = call.threads, most_parts = ceil_div(p_.out_channels, 48);
    int64_t parts = 1;
    while (parts < most_parts && 7 * round_up(tiles * parts, threads) > 8 * tiles * parts) ++parts;
    if (!out_step_) parts = 1;
    parallel_for(tiles * parts, call.threads, [&](int64_t task, int worker) {
      const int64_t tile = task % tiles_, group = task % tiles / tiles_ % p_.groups;
      const int64_t image = task % tiles / tiles_ / p_.groups;
      std::byte* const scratch = call.scratch + worker * worker_bytes;
      std::byte *const patches = scratch + patches_offset_, *const results =
                                                                scratch + results_offset_;
      const std::byte* const input =
          call.input + (image * p_.input.image + group * p_.input.group) * size_;
      std::byte* const out =
          call.out + (p_.out_offset + image * p_.out.image + group * p_.out.group) * size_;
      const std::byte* const bias =
          call.bias ? call.bias + group * p_.out_channels * p_.bias_step * size_ : nullptr;

      for_each_run(tile, [&](const Run& run) { gather(patches, input, run); });
      const ProductPlan& plan = tile + 1 < tiles_ ? whole_ : last_;
      std::byte* const to = out_step_ ? out + tile * tile_ * *out_step_ * size_ : results;
      multiply(plan,
               whole_matrix(plan, weights + group * group_step_ * size_, patches, bias, to, 1, 1),
               task / tiles, parts, scratch);
      if (!out_step_) for_each_run(tile, [&](const Run& run) { scatter(out, results, run); });
    });
  }

 private:
  // Neighbouring positions along the last axis, the first of which is `place` in its tile.
  struct Run {
    int64_t image, z, y, x, length, place;
  };

  // The terms of a sum go by channel and then tap, unless channels are what is copied.
  void plan_weights() {
    const auto& [z, y, x] = p_.axes;
    Shape lengths{z.taps, y.taps, x.taps}, steps{z.weight_step, y.weight_step, x.weight_step};
    const int place = along_ == Along::kChannels ? 3 : 0;
    lengths.insert(place, p_.in_channels);
    steps.insert(place, p_.weight.in_channel);
    if (const auto step = ops::even_step(lengths, steps)) {
      weights_ = {p_.dtype, p_.weight.out_channel, *step};
      group_step_ = p_.weight.group;
      return;
    }
    weights_ = {p_.dtype, p_.terms(), 1};
    group_step_ = p_.out_channels * p_.terms();
    shared_bytes = p_.groups * group_step_ * size_;
    lengths.insert(0, p_.out_channels);
    lengths.insert(0, p_.groups);
    steps.insert(0, p_.weight.out_channel);
    steps.insert(0, p_.weight.group);
    Shape dense = row_major_strides(lengths);
    for (int axis = 0; axis < lengths.rank(); ++axis) {
      dense[axis] *= size_;
      steps[axis] *= size_;
    }
    weight_copy_.emplace(lengths, p_.dtype, dense, steps);
  }

  int64_t pitch() const {
    return round_up(along_ == Along::kPositions ? tile_ : p_.terms(), kLine) | kLine;
  }
  int64_t term_step() const { return along_ == Along::kPositions ? pitch() : 1; }
  int64_t position_step() const { return along_ == Along::kPositions ? 1 : pitch(); }

  ProductPlan plan_product(int64_t columns) const {
    ops::Product product;
    product.m = p_.out_channels;
    product.n = columns;
    product.k = p_.terms();
    product.a = weights_;
    product.b = {p_.dtype, term_step(), position_step()};
    if (p_.has_bias) product.c = {p_.dtype, p_.bias_step, 0};
    product.out = {p_.dtype, out_step_ ? p_.out.channel : tile_, out_step_.value_or(1)};
    ProductPlan plan;
    product::describe(plan, product);
    HOTOPS_FOR_ACTIVE_ISA(choose_product_kernel)(plan);
    return plan;
  }

  template <class Body>
  void for_each_run(int64_t tile, Body body) const {
    const auto& [z, y, x] = p_.axes;
    const int64_t first = tile * tile_, end = lesser(positions_, first + tile_);
    for (int64_t position = first, length; position < end; position += length) {
      const int64_t row = position / x.outputs, column = position % x.outputs;
      length = lesser(x.outputs - column, end - position);
      body(Run{row / y.outputs / z.outputs, row / y.outputs % z.outputs, row % y.outputs, column,
               length, position - first});
    }
  }

  void gather(std::byte* patches, const std::byte* input, const Run& run) const {
    static constexpr uint64_t kZero = 0;
    const auto& [z, y, x] = p_.axes;
    const bool by_channels = along_ == Along::kChannels;
    const int64_t to_position = position_step();
    const int64_t to_tap = term_step() * (by_channels ? p_.in_channels : 1);
    const int64_t to_channel = term_step() * (by_channels ? 1 : p_.taps());
    const ops::IndexRange inner = x.inner_outputs(run.x, run.length);
    for (int64_t row = 0; row < z.taps * y.taps; ++row) {
      const int64_t from_z = z.source(run.z, row / y.taps), from_y = y.source(run.y, row % y.taps);
      // Copies some taps of some positions, or else clears them.
      const auto put = [&](ops::IndexRange positions, ops::IndexRange taps, bool copies) {
        if (positions.begin == positions.end || taps.begin == taps.end) return;
        const int64_t step = copies ? x.input_step : 0;
        const BoxAxis position{positions.end - positions.begin, to_position, x.stride * step};
        const BoxAxis tap{taps.end - taps.begin, to_tap, x.dilation * step};
        const BoxAxis channel{p_.in_channels, to_channel, copies ? p_.input.channel : 0};
        void* const to = patches + ((run.place + positions.begin) * to_position +
                                    (row * x.taps + taps.begin) * to_tap) *
                                       size_;
        const void* from = &kZero;
        if (copies) {
          from =
              input + (run.image * p_.input.image + from_z * z.input_step + from_y * y.input_step +
                       x.source(run.x + positions.begin, taps.begin) * step) *
                          size_;
        }
        if (along_ == Along::kTaps) return copy_(to, from, channel, position, tap);
        if (by_channels || position.length == 1) return copy_(to, from, position, tap, channel);
        copy_(to, from, channel, tap, position);
      };
      if (!z.holds(from_z) || !y.holds(from_y)) {
        put({0, run.length}, {0, x.taps}, false);
        continue;
      }
      put(inner, {0, x.taps}, true);
      for (const ops::IndexRange edge :
           {ops::IndexRange{0, inner.begin}, {inner.end, run.length}}) {
        for (int64_t i = edge.begin; i < edge.end; ++i) {
          const auto taps = ops::range_within(x.source(run.x + i, 0), x.dilation, x.taps, x.inputs);
          put({i, i + 1}, {0, taps.begin}, false);
          put({i, i + 1}, taps, true);
          put({i, i + 1}, {taps.end, x.taps}, false);
        }
      }
    }
  }

  void scatter(std::byte* out, const std::byte* results, const Run& run) const {
    const auto& [z, y, x] = p_.axes;
    const int64_t offset =
        run.image * p_.out.image + run.z * z.out_step + run.y * y.out_step + run.x * x.out_step;
    copy_(out + offset * size_, results + run.place * size_, {1, 0, 0},
          {p_.out_channels, p_.out.channel, tile_}, {run.length, x.out_step, 1});
  }

  ConvolutionPiece p_;
  int64_t size_;
  Along along_;
  BoxCopier copy_;
  int64_t joint_images_, positions_;  // that are cut into tiles together
  int64_t tile_, tiles_;
  ops::MatrixStack weights_;
  int64_t group_step_;
  std::optional<StridedCopy> weight_copy_;  // where the weights of a row are not evenly spaced
  std::optional<int64_t> out_step_;         // without one, results go through scratch
  ProductPlan whole_, last_;
  int64_t patches_offset_, results_offset_;
};

}  // namespace

std::unique_ptr<Step> plan_patches(const ConvolutionPiece& piece) {
  return std::make_unique<Patches>(piece);
}

}  // namespace hotops::cpu::convolution
