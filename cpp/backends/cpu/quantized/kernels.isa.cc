#include "backends/cpu/quantized/kernels.h"

#include "backends/cpu/quantized/four_blocks.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

// A piece of a vector of columns, as the dot product takes it.
template <int kParts, class S>
struct ColumnPiece {
  U32 words[kPieceWords * kParts];
  S scales;
};

template <class Dot, class S>
HOTOPS_INLINE void unpack(ColumnPiece<Dot::kParts, S>& piece, const U32* codes, const S& scales) {
  HOTOPS_UNROLL
  for (int i = 0; i < kPieceWords * Dot::kParts; ++i) {
    piece.words[i] = Dot::part(codes[i / Dot::kParts], i % Dot::kParts);
  }
  HOTOPS_UNROLL
  for (int i = 0; i < S::kGroups + S::kHasOffset; ++i) piece.scales.of[i] = scales.of[i];
}

// Adds one piece of each row, times one of each vector of columns.
template <class Dot, int kRows, int kVectors, class S>
HOTOPS_INLINE void add_piece(F32* sums, const std::byte* first_row, int64_t row_stride,
                             const ColumnPiece<Dot::kParts, S>* columns) {
  constexpr int kGroupWords = kPieceWords * Dot::kParts / S::kGroups;
  const auto row = [&](int i) HOTOPS_INLINE_LAMBDA {
    return as<RoundedPiece<Dot::kParts>>(first_row + i * row_stride);
  };
  HOTOPS_UNROLL
  for (int group = 0; group < S::kGroups; ++group) {
    U32 dots[kRows * kVectors];
    HOTOPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) dots[i] = splat(row(i / kVectors)->starts[group]);
    HOTOPS_UNROLL
    for (int step = 0; step < kGroupWords; ++step) {
      const int word = group * kGroupWords + step;
      HOTOPS_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        dots[i] = Dot::add(dots[i], columns[i % kVectors].words[word],
                           splat(row(i / kVectors)->words[word]));
      }
    }
    HOTOPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      const S& scales = columns[i % kVectors].scales;
      const auto* own = row(i / kVectors);
      sums[i] = fma(to_floats(Dot::total(dots[i])), scales.of[group] * own->scale, sums[i]);
      if constexpr (S::kHasOffset) sums[i] = fma(scales.of[1], splat(own->sum), sums[i]);
    }
  }
}

constexpr int64_t kPrefetchBytes = 2048;
// Columns that start cold are fetched in order first, if they fit the first-level cache with ease.
constexpr int64_t kMostBytesFetchedFirst = 16 << 10;

// Each piece reads a little of several columns, which the hardware does not see as one stream.
template <BlockFormat kFormat>
HOTOPS_INLINE void prefetch_piece(uintptr_t& ahead) {
  constexpr int kBytes = kColumns * block_bytes(kFormat) * kPieceLength / block_length(kFormat);
  // Zen 3 seems to drop prefetches that outrun its memory, as q8_0's do. Asking twice gains a
  // fifth.
  constexpr bool kAsksTwice = kFormat == BlockFormat::kQ8_0 && kVectorBytes == 32;
  HOTOPS_UNROLL
  for (int line = 0; line < kBytes; line += kCacheLineBytes) {
    if (kAsksTwice) prefetch_to_l1(ahead + line - kPrefetchBytes);
    prefetch_to_l1(ahead + line + (kAsksTwice ? kPrefetchBytes : 0));
  }
  ahead += kBytes;
}

template <BlockFormat kFormat, class Dot>
void multiply_row(float* sums, const std::byte* rounded, Columns columns, int64_t blocks,
                  int64_t vectors) {
  using S = ScalesOf<kFormat>;
  constexpr int kCodes = 16 << layout_of(kFormat).high.bits, kZero = zero_code(kFormat, false);
  constexpr int kReach = 16 * S::kGroups;  // of a code from its zero, if sums have 16 bits
  static_assert(!Dot::kSumsInPairs || (kZero <= kReach && kCodes - kZero <= kReach));
  if (const int64_t bytes = kColumns * columns.stride; bytes <= kMostBytesFetchedFirst) {
    for (int64_t line = 0; line < bytes + kPrefetchBytes; line += kCacheLineBytes) {
      prefetch_to_l1(address_of(columns.first) + line);
    }
  }
  for (; vectors > 0; --vectors, sums += kColumns) {
    F32 sum{};
    const auto* row = as<RoundedPiece<Dot::kParts>>(rounded);
    Columns next = columns;
    columns.first += kColumns * columns.stride;
    uintptr_t ahead = address_of(columns.first) + kPrefetchBytes;
    const auto prefetch = [&]() HOTOPS_INLINE_LAMBDA { prefetch_piece<kFormat>(ahead); };
    int64_t left = blocks;
#if HOTOPS_VECTOR_BYTES == 64
    if constexpr (kFormat == BlockFormat::kQ4_0 && std::is_same_v<Dot, FusedDot>) {
      for (; left >= 4; left -= 4, row += 4, next.first += 4 * block_bytes(kFormat)) {
        sum = FourBlocks(row).add_to(sum, next, prefetch);
      }
    }
#endif
    for (; left > 0; --left, next.first += block_bytes(kFormat)) {
      for_each_piece<kFormat, Dot::kTakesSigned>(
          next, [&](const U32* codes, const S& scales) HOTOPS_INLINE_LAMBDA {
            prefetch();
            ColumnPiece<Dot::kParts, S> piece;
            unpack<Dot>(piece, codes, scales);
            add_piece<Dot, 1, 1>(&sum, reinterpret_cast<const std::byte*>(row++), 0, &piece);
          });
    }
    store(sums, sum);
  }
}

template <BlockFormat kFormat, class Dot>
void unpack_panel(std::byte* panel, Columns columns, int64_t blocks) {
  using S = ScalesOf<kFormat>;
  for (int vector = 0; vector < kPanelVectors; ++vector) {
    auto* piece = as<ColumnPiece<Dot::kParts, S>>(panel) + vector;
    Columns next{columns.first + vector * kColumns * columns.stride, columns.stride};
    for (int64_t block = 0; block < blocks; ++block) {
      for_each_piece<kFormat, Dot::kTakesSigned>(
          next, [&](const U32* codes, const S& scales) HOTOPS_INLINE_LAMBDA {
            unpack<Dot>(*piece, codes, scales);
            piece += kPanelVectors;
          });
      next.first += block_bytes(kFormat);
    }
  }
}

template <class Dot, class S, int kRows>
HOTOPS_INLINE void add_tiles(float*& sums, RoundedRows& rows, const std::byte* panel,
                             int64_t pieces) {
  for (; rows.count >= kRows; rows.count -= kRows) {
    const auto* columns = as<ColumnPiece<Dot::kParts, S>>(panel);
    const std::byte* row = rows.first;
    for (int64_t piece = 0; piece < pieces; ++piece, columns += kPanelVectors) {
      add_piece<Dot, kRows, kPanelVectors>(reinterpret_cast<F32*>(sums), row, rows.stride, columns);
      row = opaque(row + sizeof(RoundedPiece<Dot::kParts>));
    }
    rows.first += kRows * rows.stride;
    sums += kRows * kPanelColumns;
  }
}

template <class Dot, class S>
void add_panel(float* sums, RoundedRows rows, const std::byte* panel, int64_t pieces) {
  add_tiles<Dot, S, kTileRows>(sums, rows, panel, pieces);
  add_tiles<Dot, S, 1>(sums, rows, panel, pieces);
}

template <BlockFormat kFormat, class Dot>
constexpr QuantizedKernels kKernels = {
    .round_row = round_row<Dot::kParts, Dot::kSumsInPairs, ScalesOf<kFormat>::kGroups>,
    .multiply_row = multiply_row<kFormat, Dot>,
    .unpack_panel = unpack_panel<kFormat, Dot>,
    .add_panel = add_panel<Dot, ScalesOf<kFormat>>,
    .zero_code = zero_code(kFormat, Dot::kTakesSigned),
    .parts = Dot::kParts,
    .rounded_piece_bytes = sizeof(RoundedPiece<Dot::kParts>),
    .panel_piece_bytes = kPanelVectors * sizeof(ColumnPiece<Dot::kParts, ScalesOf<kFormat>>)};

}  // namespace

const QuantizedKernels& quantized_kernels(BlockFormat format, bool has_byte_dot_product) {
  return *visit_format(format, [=]<BlockFormat kFormat>(ops::FormatTag<kFormat>) {
    return has_byte_dot_product ? &kKernels<kFormat, FusedDot>
                                : &kKernels<kFormat, PlainDot<kFormat>>;
  });
}

}  // namespace hotops::cpu::HOTOPS_ISA
