#include "backends/simt/kernels/argmax.h"
#include "backends/device/workspace.h"
#include "backends/simt/backend.h"
#include "backends/simt/kernels/row_teams.h"
#include "backends/simt/kernels/teams.h"
#include "backends/simt/launch.h"
#include "ops/checks.h"
#include "ops/infinity_bits.h"
#include "ops/views.h"
#include "schemas/argmax.h"

namespace hotops::simt {
namespace {

struct Search {
  Axes rows, elements;
};

Search search_of(const ops::Argmax::Spec& spec) {
  if (!spec.dim) {
    return {Axes::row_major({}, {}), Axes::row_major(spec.input.shape, {spec.input.strides})};
  }
  const int axis = ops::normalize_axis("dim", *spec.dim, spec.input);
  const Operand input = ops::with_axis_last(spec.input, axis);
  const Operand out = spec.keepdim ? ops::with_axis_last(spec.out, axis) : spec.out;
  return {Axes::in_memory_order(input.shape.first(input.rank() - 1), {input.strides, out.strides}),
          Axes::row_major(input.shape.last(1), {input.strides.last(1)})};
}

// Rows are cut until the device is full, but not for less than what a second launch costs.
int64_t piece_length(int64_t length, int64_t blocks, int64_t tile_size) {
  constexpr int kBlocksPerProcessor = 8, kLeastTilesToCut = 4;
  const int64_t pieces = kBlocksPerProcessor * device_limits().processors / blocks;
  if (pieces < 2 || length < kLeastTilesToCut * tile_size) return length;
  return round_up(ceil_div(length, pieces), tile_size);
}

class Argmax {
 public:
  static constexpr bool kTakesFloat64 = true;  // it compares the bits

  explicit Argmax(const ops::Argmax::Spec& spec) {
    const auto [rows, elements] = search_of(spec);
    const DType dtype = spec.input.dtype;
    const int64_t length = elements.count();
    ArgmaxParams& p = params_;
    p.element_bytes = size_of(dtype);
    p.sign_bit = has_sign(dtype) ? uint64_t{1} << (8 * p.element_bytes - 1) : 0;
    p.infinity_bits = ops::infinity_bits(dtype);
    p.out_dtype = spec.out.dtype;
    p.rows = rows.map<2>();
    p.elements = elements.map<1>();
    p.teams = coalescing_teams(rows, length, elements[0].strides[0], dtype, kMaxArgmaxThreads);
    p.piece_length =
        piece_length(length, p.teams.blocks_for(p.rows.count), p.teams.tile_size(dtype));
    p.pieces = Divisor::of(ceil_div(length, p.piece_length));
    search_ = {argmax_search_kernel(dtype, elements.rank() == 1), p.teams.threads()};
    if (p.pieces.value == 1) return;
    picking_teams_ = Teams::along(p.pieces.value, DType::kInt64, kMaxArgmaxThreads);
    pick_ = {argmax_pick_kernel(), picking_teams_.threads()};
    workspace_bytes_ = p.rows.count * p.pieces.value * sizeof(Candidate);
  }

  void run(const ops::Argmax::Args& args) const {
    const Workspace workspace(workspace_bytes_, args.stream);
    ArgmaxParams p = params_;
    p.input = args.input;
    p.out = args.out;
    p.candidates = reinterpret_cast<Candidate*>(workspace.data());
    search_(p.teams.blocks_for(p.rows.count) * p.pieces.value, args.stream, p);
    if (p.pieces.value == 1) return;
    p.teams = picking_teams_;
    pick_(p.teams.blocks_for(p.rows.count), args.stream, p);
  }

 private:
  ArgmaxParams params_{};
  Teams picking_teams_{};
  int64_t workspace_bytes_ = 0;
  Launch<ArgmaxParams> search_, pick_;
};

const DeviceRegistration<ops::Argmax, Argmax> registration;

}  // namespace
}  // namespace hotops::simt
