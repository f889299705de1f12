#include "backends/cpu/attention/paths.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <class W>
constexpr attention::Kernels kKernels = {
    .tiles_name = HOTOPS_KERNEL_NAME("tiles"),
    .decode_name = HOTOPS_KERNEL_NAME("decode"),
    .ragged_name = HOTOPS_KERNEL_NAME("ragged"),
    .attend_tiles = attending::TilePath<W>::attend,
    .tiles_scratch_bytes = attending::TilePath<W>::scratch_bytes,
    .panel_rows = attending::TilePath<W>::kPanelRows,
    .attend_piece = attending::DecodePath<W>::attend,
    .finish = attending::DecodePath<W>::finish,
    .piece_scratch_bytes = attending::DecodePath<W>::scratch_bytes,
    .append = attending::Rows<W>::append,
};

}  // namespace

const attention::Kernels& attention_kernels(DType dtype) {
  return dtype == DType::kFloat64 ? kKernels<double> : kKernels<float>;
}

}  // namespace hotops::cpu::HOTOPS_ISA
