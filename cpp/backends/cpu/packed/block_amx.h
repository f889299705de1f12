#pragma once

// Takes groups of 16 rows through an expanded stretch with AMX. Each piece has its own scales, so
// its integer sums leave the tile, and become floats by the steps of `add_piece`. That is three
// vector instructions for each vector of sums, where VNNI takes eleven.

#include "backends/cpu/quantized/stretches.h"
#include "backends/cpu/quantized/tile.h"
#include "backends/cpu/simd/tiles.h"

namespace hotops::cpu::HOTOPS_ISA {

using AmxPiece = RoundedPiece<1>;
constexpr Rounding kAmxRounding = {round_row<1, false, 2>, 0, 1, sizeof(AmxPiece)};

template <class Tiles, class S>
class AmxStretches {
  // Tiles 0 to 3 hold the sums of a batch of groups of codes. 4 and 5 take turns with the rows, and
  // 6 and 7 with the columns.
  static constexpr int kBatch = 4;
  static constexpr int kGroupWords = kPieceWords / S::kGroups;

 public:
  AmxStretches(const Plan& plan, const QuantizedKernels& kernels)
      : tiles_(config()),
        plan_(plan),
        zero_codes_(kernels.rounding.zero_codes),
        word_bytes_(kernels.rounding.parts * kVectorBytes),
        piece_bytes_(kernels.expanded_piece_bytes) {}

  // The task's rows are whole groups. No other kernel can read `expanded` afterwards.
  void multiply(const Task& task, const Stretch& stretch, std::byte* expanded, Lookahead ahead) {
    const int64_t vector_bytes = piece_bytes_ / kPanelVectors;
    if (zero_codes_ != 0) take_off_zero(expanded, stretch.pieces * kPanelVectors, vector_bytes);
    const int64_t groups = task.rows / kAmxRows * kPanelVectors * stretch.pieces * S::kGroups;
    ahead_ = ahead.first;
    lines_ = ceil_div(ahead.bytes, groups * kCacheLineBytes);
    step_ = ceil_div(ahead.bytes, groups * lines_);
    for (int64_t top = 0; top < task.rows; top += kAmxRows) {
      const auto* rows = as<AmxPiece>(task.prepared + top * plan_.prepared_row_bytes);
      for (int vector = 0; vector < kPanelVectors; ++vector) {
        const int64_t column = stretch.panel * kPanelColumns + vector * kColumns;
        multiply_vector(rows + stretch.first * kAmxRows, expanded + vector * vector_bytes, stretch,
                        task.sums + top * task.sums_stride + column * sizeof(float),
                        task.sums_stride);
      }
    }
  }

 private:
  HOTOPS_INLINE static AmxConfig config() {
    AmxConfig config{};
    for (int tile = 0; tile < kAmxTiles; ++tile) {
      config.rows[tile] = tile < 6 ? kAmxRows : kGroupWords;
      config.row_bytes[tile] = tile == 4 || tile == 5 ? 4 * kGroupWords : kVectorBytes;
    }
    return config;
  }

  // AMX takes signed codes, so its sums need no start.
  void take_off_zero(std::byte* piece, int64_t count, int64_t stride) const {
    const U8 zero = bits_as<U8>(splat(zero_codes_));
    const int64_t word_bytes = word_bytes_;
    for (; count > 0; --count, piece += stride) {
      HOTOPS_UNROLL
      for (int word = 0; word < kPieceWords; ++word) *as<U8>(piece + word * word_bytes) -= zero;
    }
  }

  // Calls `visit` with up to `count` of the tiles of sums.
  template <class Visit>
  HOTOPS_INLINE static void for_each_tile(int64_t count, Visit visit) {
    [&]<int... kTile>(std::integer_sequence<int, kTile...>) HOTOPS_INLINE_LAMBDA {
      ((kTile < count ? visit(tmm<kTile>) : void()), ...);
    }(std::make_integer_sequence<int, kBatch>{});
  }

  void multiply_vector(const AmxPiece* rows, const std::byte* columns, const Stretch& stretch,
                       std::byte* sums, int64_t sums_stride) {
    const int64_t groups = stretch.pieces * S::kGroups;
    const int64_t word_bytes = word_bytes_, piece_bytes = piece_bytes_;
    const int64_t lines = lines_, step = step_;
    uintptr_t ahead = ahead_;
    F32 held[kAmxRows];
    HOTOPS_UNROLL
    for (int row = 0; row < kAmxRows; ++row) {
      held[row] = stretch.first == 0 ? F32{} : *as<F32>(sums + row * sums_stride);
    }
    // Vectors read a batch two turns after it was stored, so that they never wait for a tile.
    alignas(kCacheLineBytes) I32 dots[2 * kBatch][kAmxRows];
    for (int64_t first = 0; first < groups + 2 * kBatch; first += kBatch) {
      for_each_tile(groups - first, [&]<int kTile>(Tmm<kTile> tile) HOTOPS_INLINE_LAMBDA {
        const int64_t piece = (first + kTile) / S::kGroups, word = kTile % S::kGroups * kGroupWords;
        tiles_.zero(tile);
        tiles_.load(tmm<4 + kTile % 2>, rows[piece * kAmxRows].words + word, sizeof(AmxPiece));
        tiles_.load(tmm<6 + kTile % 2>, columns + piece * piece_bytes + word * word_bytes,
                    word_bytes);
        tiles_.dot_bytes(tile, tmm<4 + kTile % 2>, tmm<6 + kTile % 2>);
      });
      const int64_t end = lesser(groups, first - kBatch);
      for (int64_t group = greater(0, first - 2 * kBatch); group < end; ++group) {
        for (int64_t line = 0; line < lines; ++line, ahead += step) prefetch_to_l2(ahead);
        const int64_t piece = group / S::kGroups;
        const F32* const scales = as<F32>(columns + piece * piece_bytes + kPieceWords * word_bytes);
        const int in_piece = group % S::kGroups;
        const F32 scale = scales[in_piece], offset = scales[S::offset_index(in_piece)];
        HOTOPS_UNROLL
        for (int row = 0; row < kAmxRows; ++row) {
          const AmxPiece& own = rows[piece * kAmxRows + row];
          held[row] = add_scaled<S>(held[row], dots[group % (2 * kBatch)][row], scale, offset,
                                    splat(own.scale), splat(own.sum_for<S>(in_piece)));
        }
      }
      for_each_tile(groups - first, [&]<int kTile>(Tmm<kTile> tile) HOTOPS_INLINE_LAMBDA {
        tiles_.store(tile, dots[first % (2 * kBatch) + kTile], kVectorBytes);
      });
    }
    HOTOPS_UNROLL
    for (int row = 0; row < kAmxRows; ++row) *as<F32>(sums + row * sums_stride) = held[row];
    ahead_ = ahead;
  }

  Tiles tiles_;
  const Plan& plan_;
  const uint32_t zero_codes_;
  const int64_t word_bytes_, piece_bytes_;  // of what is expanded
  uintptr_t ahead_ = 0;
  int64_t lines_ = 0, step_ = 0;  // prefetches for each group of codes, and their distance
};

}  // namespace hotops::cpu::HOTOPS_ISA
