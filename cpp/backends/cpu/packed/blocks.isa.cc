// Products with packed blocks. Tiles take a few rows straight through the panels. For many rows, a
// stretch of a panel is first expanded into the first-level cache, as if it were not packed.

#include "backends/cpu/packed/block_panels.h"
#include "backends/cpu/quantized/stretches.h"
#include "backends/cpu/quantized/tile.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

constexpr int64_t kPrefetchBytes = 2048;

template <BlockFormat kFormat, class Dot>
struct PackedPiece {
  using S = ScalesOf<kFormat>;
  static constexpr int kVectors = kPanelVectors;
  static constexpr bool kHasStart = zero_codes(kFormat, Dot::kFlipped) != 0;

  HOTOPS_INLINE void next_word() { first = opaque(first); }
  HOTOPS_INLINE U32 word(int vector, int index) const {
    const U32 codes = PanelBlock<kFormat>::template codes<U32>(first + vector * kVectorBytes,
                                                               index / Dot::kParts);
    return Dot::part(codes, index % Dot::kParts);
  }
  HOTOPS_INLINE F32 scale(int vector, int index) const { return scales[vector].of[index]; }

  const std::byte* first;
  const S* scales;
};

// One copy serves every tile.
template <BlockFormat kFormat>
[[gnu::noinline]] void read_all_scales(ScalesOf<kFormat>* scales, const std::byte* block) {
  for (int vector = 0; vector < kPanelVectors; ++vector) {
    PanelBlock<kFormat>::read_scales(scales, block, vector);
  }
}

template <BlockFormat kFormat, class Dot>
struct PackedPanel {
  using B = PanelBlock<kFormat>;
  static constexpr int kPrefetches = ceil_div(B::kBytes / B::kPieces, kCacheLineBytes);

  HOTOPS_INLINE static void prefetch(uintptr_t address) { prefetch_to_l1(address); }

  template <class Visit>
  HOTOPS_INLINE static void for_each_piece(const std::byte* block, int64_t pieces, Visit visit) {
    for (; pieces > 0; pieces -= B::kPieces, block += B::kBytes) {
      ScalesOf<kFormat> scales[B::kPieces * kPanelVectors];
      if constexpr (B::kPieces == 1) {
        HOTOPS_UNROLL
        for (int vector = 0; vector < kPanelVectors; ++vector) {
          B::read_scales(scales, block, vector);
        }
      } else {
        read_all_scales<kFormat>(scales, block);
      }
      for (int piece = 0; piece < B::kPieces; ++piece) {
        visit(PackedPiece<kFormat, Dot>{block + B::kCodesAt + piece * B::kPieceBytes,
                                        scales + piece * kPanelVectors});
      }
    }
  }
};

template <BlockFormat kFormat, class Dot>
void expand(std::byte* to, const std::byte* panel, int64_t pieces) {
  using S = ScalesOf<kFormat>;
  auto* expanded = as<ColumnPiece<Dot::kParts, S>>(to);
  PackedPanel<kFormat, Dot>::for_each_piece(panel, pieces, [&](auto piece) HOTOPS_INLINE_LAMBDA {
    for (int vector = 0; vector < kPanelVectors; ++vector, ++expanded) {
      U32 codes[kPieceWords];
      HOTOPS_UNROLL
      for (int i = 0; i < kPieceWords; ++i) codes[i] = piece.word(vector, i * Dot::kParts);
      expand_piece<Dot>(*expanded, codes, piece.scales[vector]);
    }
  });
}

struct PackedLoops {
  TileKernels tiles;
  void (*expand)(std::byte* to, const std::byte* panel, int64_t pieces);
};

template <BlockFormat kFormat, class Dot>
constexpr PackedLoops kLoops = {tile_kernels<Dot, PackedPanel<kFormat, Dot>>(),
                                expand<kFormat, Dot>};

const PackedLoops& packed_loops(const Plan& plan) {
  return *visit_format(plan.form.format, [&]<BlockFormat kFormat>(ops::FormatTag<kFormat>) {
    return is_fused(plan) ? &kLoops<kFormat, FusedDot> : &kLoops<kFormat, PlainDot<kFormat>>;
  });
}

void read_column(const Plan& plan, const Task& task, int64_t column, std::byte* row) {
  plan.descriptor->packing->unpack_row(plan.form,
                                       task.panels + column / kPanelColumns * plan.panel_bytes,
                                       column % kPanelColumns, row);
}

void multiply(const Plan& plan, const Task& task, std::byte* scratch) {
  const QuantizedKernels& kernels = kernels_of(plan);
  const PackedLoops& loops = packed_loops(plan);
  const int64_t pieces = plan.k / kPieceLength, piece_bytes = plan.panel_bytes / pieces;
  const int64_t tiles = ceil_div(task.rows, kTileRows);
  const bool expands = task.rows > 12;
  const int64_t distance = kPrefetchBytes;
  for (int64_t line = 0; line < distance; line += kCacheLineBytes) {
    prefetch_to_l1(address_of(task.panels) + line);
  }
  const auto place = [&](int64_t panel, int64_t piece) {
    return panel * plan.panel_bytes + piece * piece_bytes;
  };
  const int64_t depth = tiles == 1 ? pieces : expands ? plan.depth : 16;
  for_each_stretch(plan, task, depth, [&](const Stretch& stretch, const Stretch& next) {
    const std::byte* const first = task.panels + place(stretch.panel, stretch.first);
    Lookahead ahead{address_of(first) + distance, stretch.pieces * piece_bytes};
    if (tiles > 1) {
      ahead = {address_of(task.panels) + place(next.panel, next.first), next.pieces * piece_bytes};
    }
    if (expands) loops.expand(scratch, first, stretch.pieces);
    multiply_tiles(plan, task, stretch, expands ? kernels.tiles : loops.tiles,
                   expands ? scratch : first, ahead);
  });
  add_infinities(plan, task, kernels.rounding, read_column, scratch);
}

void prepare(Plan& plan) {
  prepare_stretches(plan);
  plan.multiply = multiply;
}

constexpr packed::KernelDescriptor kFused = {.name = HOTOPS_KERNEL_NAME("packed_fused_bytes"),
                                             .features = kFusedDotFeature,
                                             .tile = {kTileRows, kPanelColumns},
                                             .packing = &kFusedBlockPacking,
                                             .prepare = prepare};

constexpr packed::KernelDescriptor kPlain = {.name = HOTOPS_KERNEL_NAME("packed_bytes"),
                                             .tile = {kTileRows, kPanelColumns},
                                             .packing = &kPlainBlockPacking,
                                             .prepare = prepare};

constexpr const packed::KernelDescriptor* kKernels[] = {&kFused, &kPlain};

}  // namespace

packed::KernelList packed_block_kernels() { return kKernels + (kFusedDotFeature == 0); }

}  // namespace hotops::cpu::HOTOPS_ISA
