// The layouts of packed floats, and the list of their kernels.

#include "backends/cpu/packed/floats.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

using packed::Plan;

// Parts the two steps that each line holds as pairs.
void unzip_lines(std::byte* strip, int64_t bytes) {
  constexpr int kColumns = kStripColumns<Half>;
  for (std::byte* line = strip; line < strip + bytes; line += kCacheLineBytes) {
    uint16_t pairs[kColumns][2], steps[2][kColumns];
    __builtin_memcpy(pairs, line, sizeof pairs);
    for (int column = 0; column < kColumns; ++column) {
      steps[0][column] = pairs[column][0];
      steps[1][column] = pairs[column][1];
    }
    __builtin_memcpy(line, steps, sizeof steps);
  }
}

// `Unit` is a 32-bit pair for the 16-bit types.
template <class Unit>
void pack_panel(const WeightForm& form, const std::byte* source, int64_t stride, std::byte* panel) {
  constexpr int kColumns = kStripColumns<Unit>;
  const int64_t size = size_of(form.dtype), bytes = strip_bytes(form);
  const int64_t filled = ceil_div(form.inputs * size, sizeof(Unit)) * kCacheLineBytes;
  const Matrix matrix{size, stride, form.dtype};
  for (int strip = 0; strip < kPanelStrips; ++strip) {
    std::byte* const to = panel + strip * bytes;
    pack_b(as<Unit>(to), kColumns,
           {source + strip * kColumns * stride, matrix, form.inputs, kColumns});
    __builtin_memset(to + filled, 0, bytes - filled);
    if (form.dtype == DType::kFloat16) unzip_lines(to, filled);
  }
}

template <class Unit>
void unpack_row(const WeightForm& form, const std::byte* panel, int64_t column, std::byte* row) {
  constexpr int kColumns = kStripColumns<Unit>;
  const std::byte* const strip = panel + column / kColumns * strip_bytes(form);
  const int64_t within = column % kColumns, steps = form.inputs;
  const bool is_in_pairs = form.dtype == DType::kBFloat16;
  visit_width(form.dtype, [=]<class T>(T) {
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t index =
          is_in_pairs ? (step / 2 * kColumns + within) * 2 + step % 2 : step * kColumns + within;
      __builtin_memcpy(row + step * sizeof(T), strip + index * sizeof(T), sizeof(T));
    }
  });
}

template <class Unit>
constexpr packed::Packing kStrips = {
    .panel_columns = kPanelStrips * kStripColumns<Unit>,
    .holds =
        [](const WeightForm& form) {
          if (std::is_same_v<Unit, uint32_t>) return is_16_bit_float(form.dtype);
          return size_of(form.dtype) == sizeof(Unit);
        },
    .panel_bytes = [](const WeightForm& form) { return kPanelStrips * strip_bytes(form); },
    .pack_panel = pack_panel<Unit>,
    .unpack_row = unpack_row<Unit>};

template <class Unit>
constexpr packed::KernelDescriptor kFused = {.name = HOTOPS_KERNEL_NAME("packed_floats"),
                                             .tile = {kFloatGroupRows, kStrips<Unit>.panel_columns},
                                             .packing = &kStrips<Unit>,
                                             .prepare = prepare_fused_floats};

// These serve every number of rows, since another kernel would give a row other bits.
constexpr packed::KernelDescriptor for_bfloat16(const char* name, Features features, int32_t rows,
                                                void (*prepare)(Plan&)) {
  return {.name = name,
          .features = features,
          .tile = {rows, kStrips<uint32_t>.panel_columns},
          .packing = &kStrips<uint32_t>,
          .suits =
              [](const Plan& plan) {
                return plan.a.dtype == DType::kBFloat16 && plan.form.dtype == DType::kBFloat16;
              },
          .prepare = prepare};
}

constexpr packed::KernelDescriptor kWithStandIn =
    for_bfloat16("packed_floats_amx_stand_in", feature::kAmxBf16 | feature::kAmxStandIn,
                 kAmxSquareSide, prepare_amx_floats);
#if HOTOPS_HAS_PAIRED
constexpr packed::KernelDescriptor kWithAmx =
    for_bfloat16("packed_floats_amx", feature::kAmxBf16, kAmxSquareSide, prepare_amx_floats);
constexpr packed::KernelDescriptor kInPairs = for_bfloat16(
    "packed_floats_avx512bf16", feature::kAvx512Bf16, kFloatGroupRows, prepare_paired_floats);
#endif

constexpr const packed::KernelDescriptor* kKernels[] = {&kWithStandIn,
#if HOTOPS_HAS_PAIRED
                                                        &kWithAmx,         &kInPairs,
#endif
                                                        &kFused<uint32_t>, &kFused<float>,
                                                        &kFused<double>};

}  // namespace

packed::KernelList packed_float_kernels() { return kKernels; }

}  // namespace hotops::cpu::HOTOPS_ISA
