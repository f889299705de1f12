#include "backends/simt/packed/move_kernels.h"

#include "backends/simt/layout/units.cuh"
#include "backends/simt/packed/pieces.cuh"

// Packing and unpacking read a format's description as they run. They are off the hot path, and so
// cost one kernel each.

namespace hotops::simt::packed {
namespace {

using ops::BlockLayout;
using ops::BlockPart;

// Items of `bits`, of which each `run` bytes hold `run` in their lowest bits, and so on upwards.
struct Runs {
  __device__ static Runs of(const BlockPart& part) { return {part.bits, part.run}; }

  // `byte_at(place)` reads them.
  template <class ByteAt>
  __device__ __forceinline__ int item(int index, ByteAt byte_at) const {
    const int shares = 8 / bits, line = index / run;
    return byte_at(line / shares * run + index % run) >> line % shares * bits & ((1 << bits) - 1);
  }

  // Made of the low bits of `item_at(index)`.
  template <class ItemAt>
  __device__ __forceinline__ int byte(int place, ItemAt item_at) const {
    const int shares = 8 / bits, first = place / run * shares * run + place % run;
    int byte = 0;
#pragma unroll 1
    for (int share = 0; share < shares; ++share) {
      byte |= (item_at(first + share * run) & ((1 << bits) - 1)) << share * bits;
    }
    return byte;
  }

  int bits, run;
};

__device__ __forceinline__ int code_flip(const Format& f) {
  return f.low_bits == 8 && f.codes == ops::CodeKind::kInteger ? 128 : 0;
}

// Where a piece's plane of low or high bits starts, and the bytes of a row's share of it.
struct Plane {
  __device__ Plane(const Format& f, bool is_high)
      : at(is_high ? kPanelRows * 4 * f.low_bits : 0),
        bits(is_high ? f.high_bits : f.low_bits),
        share_bytes(min(4 * bits, kPackBytes)) {}

  __device__ int place_of(int share, int byte) const {
    return at + (byte / share_bytes * kPanelRows + share) * share_bytes + byte % share_bytes;
  }

  int at, bits, share_bytes;
};

// The piece `piece` of a block in the source.
class SourcePiece {
 public:
  __device__ SourcePiece(const PackParams& p, const uint8_t* row, int64_t piece) : p_(p) {
    const int shift = __ffs(p.layout.length / kPieceLength) - 1;
    block_ = row + (piece >> shift) * p.layout.bytes * p.byte_stride;
    piece_ = static_cast<int>(piece) & ((1 << shift) - 1);
  }

  __device__ __forceinline__ int major(int byte) const {
    const BlockPart scale = p_.layout.scale, offset = p_.layout.offset;
    if (8 * byte < scale.bits) return at(scale.at + byte);
    return offset.bits == 0 ? 0 : at(offset.at + byte - 2);
  }

  __device__ __forceinline__ int minor(int byte) const {
    const BlockLayout& layout = p_.layout;
    const Format& f = p_.packed.format;
    if (!has_majors(f.scales)) return at(layout.scale.at + byte);
    if (f.scales == Scales::kFloat) return at(layout.zero_point.at + byte);
    if (f.scales == Scales::kPairs) {
      const int own = at(layout.factors.at + 4 * byte + piece_ % 4);
      if (piece_ < 4) return own & 63;
      return (at(layout.factors.at + 4 + piece_) >> 4 * byte & 15) | own >> 6 << 4;
    }
    const int index = piece_ * f.minor_bytes + byte, low = item(layout.factors, index);
    if (layout.high_factors.bits == 0) return low;
    return low | item(layout.high_factors, index) << layout.factors.bits;
  }

  __device__ __forceinline__ int codes(bool is_high, int byte) const {
    const BlockPart part = is_high ? p_.layout.high : p_.layout.low;
    const auto code_at = [&](int index) { return item(part, piece_ * kPieceLength + index); };
    return Runs{part.bits, p_.packed.format.run()}.byte(byte, code_at) ^
           code_flip(p_.packed.format);
  }

 private:
  __device__ int at(int place) const { return block_[place * p_.byte_stride]; }
  __device__ __forceinline__ int item(const BlockPart& part, int index) const {
    return Runs::of(part).item(index, [&](int place) { return at(part.at + place); });
  }

  const PackParams& p_;
  const uint8_t* block_;
  int piece_;
};

__global__ void __launch_bounds__(kMoveThreads) pack_records(const PackParams p) {
  const Format& f = p.packed.format;
  const int64_t panels = ceil_div(p.packed.rows, kPanelRows);
  for_each_block(p.records, [&](int64_t index) {
    const int64_t panel = index / p.packed.records, record = index % p.packed.records;
    const int64_t first_row = panel % panels * kPanelRows;
    const uint8_t* const source = p.source + panel / panels * p.expert_stride;
    const int pieces = lesser(p.packed.pieces - record * kRecordPieces, kRecordPieces);
    for (int place = threadIdx.x; place < f.piece_at(pieces); place += kMoveThreads) {
      int lane, byte;
      bool is_high = false;
      if (place < f.minors_at) {
        lane = place / kMajorBytes << f.major_shift;
        byte = place % kMajorBytes;
      } else if (place < f.codes_at) {
        lane = (place - f.minors_at) / f.minor_bytes;
        byte = (place - f.minors_at) % f.minor_bytes;
      } else {
        const int piece = (place - f.codes_at) / f.piece_bytes, within = place - f.piece_at(piece);
        is_high = within >= Plane(f, true).at;
        const Plane plane(f, is_high);
        const int share = (within - plane.at) / plane.share_bytes;
        lane = Format::share_of(share % kPanelRows, piece) * kRecordPieces + piece;
        byte = share / kPanelRows * plane.share_bytes + within % plane.share_bytes;
      }
      const int64_t row = first_row + lane / kRecordPieces;
      int value = 0;
      if (row < p.packed.rows && lane % kRecordPieces < pieces) {
        const SourcePiece piece(p, source + row * p.row_stride,
                                record * kRecordPieces + lane % kRecordPieces);
        value = place < f.minors_at  ? piece.major(byte)
                : place < f.codes_at ? piece.minor(byte)
                                     : piece.codes(is_high, byte);
      }
      p.panels[panel * p.packed.panel_bytes + record * f.record_bytes + place] =
          static_cast<char>(value);
    }
  });
}

// A block of a row, where it lies in its panel.
class PackedBlock {
 public:
  __device__ PackedBlock(const UnpackParams& p, const char* matrix, int64_t row, int64_t block)
      : layout_(p.layout), f_(p.packed.format), row_(static_cast<int>(row % kPanelRows)) {
    const int64_t piece = block * (layout_.length / kPieceLength);
    record_ = matrix + p.packed.record_at(row, piece / kRecordPieces);
    piece_ = static_cast<int>(piece % kRecordPieces);
  }

  __device__ __forceinline__ int byte(int place) const {
    const auto has = [&](const BlockPart& part) {
      return part.bits != 0 && place >= part.at &&
             8 * (place - part.at) < layout_.length / part.serves * part.bits;
    };
    if (const bool is_high = has(layout_.high); is_high || has(layout_.low)) {
      return codes(is_high, place);
    }
    if (const bool is_high = has(layout_.high_factors); is_high || has(layout_.factors)) {
      return factors(is_high, place);
    }
    if (has(layout_.zero_point)) return minor(0, place - layout_.zero_point.at);
    if (!has_majors(f_.scales)) return minor(0, place - layout_.scale.at);
    const int byte = has(layout_.scale) ? place - layout_.scale.at : 2 + place - layout_.offset.at;
    return at(0, f_.major_at(lane_of(0)) + byte);
  }

 private:
  __device__ int place_of(int piece) const { return (piece_ + piece) % kRecordPieces; }
  __device__ int lane_of(int piece) const { return row_ * kRecordPieces + place_of(piece); }
  // A byte of the record that has the block's `piece`.
  __device__ int at(int piece, int place) const {
    return load_word<uint8_t>(record_ + (piece_ + piece) / kRecordPieces * f_.record_bytes + place);
  }
  __device__ int minor(int piece, int byte) const {
    return at(piece, f_.minor_at(lane_of(piece)) + byte);
  }

  __device__ __forceinline__ int codes(bool is_high, int place) const {
    const BlockPart part = is_high ? layout_.high : layout_.low;
    const Plane plane(f_, is_high);
    const auto code_at = [&](int index) {
      const int piece = index / kPieceLength, share = Format::share_of(row_, place_of(piece));
      return Runs{part.bits, f_.run()}.item(index % kPieceLength, [&](int byte) {
        return at(piece, f_.piece_at(place_of(piece)) + plane.place_of(share, byte));
      });
    };
    return Runs::of(part).byte(place - part.at, code_at) ^ code_flip(f_);
  }

  __device__ __forceinline__ int factors(bool is_high, int place) const {
    const BlockPart part = is_high ? layout_.high_factors : layout_.factors;
    if (f_.scales == Scales::kPairs) {
      const int piece = (place - part.at) % 4, kind = (place - part.at) / 4;
      return kind < 2 ? minor(piece, kind) | minor(piece + 4, kind) >> 4 << 6
                      : (minor(piece + 4, 0) & 15) | minor(piece + 4, 1) << 4;
    }
    return Runs::of(part).byte(place - part.at, [&](int index) {
      return minor(index / f_.minor_bytes, index % f_.minor_bytes) >>
             is_high * layout_.factors.bits;
    });
  }

  const BlockLayout& layout_;
  const Format& f_;
  const char* record_;
  int row_, piece_;
};

__global__ void __launch_bounds__(kMoveThreads) unpack_bytes(const UnpackParams p) {
  for_each_block(p.rows.count * p.row_blocks.value, [&](int64_t index) {
    const int64_t line = p.row_blocks.quotient(index);
    const int64_t place = (index - line * p.row_blocks.value) * kMoveThreads + threadIdx.x;
    if (place >= p.row_bytes) return;
    const Offsets<2> at = p.rows(line);
    const int64_t expert = p.indices != nullptr ? 0 : line / p.packed.rows;
    const int64_t row = p.indices != nullptr ? load_index(p.indices + at[1], p.index_dtype, 0)
                                             : line - expert * p.packed.rows;
    int value = 0xff;
    if (row >= 0 && row < p.packed.rows) {
      const int64_t block = p.block_bytes.quotient(place);
      value = PackedBlock(p, p.panels + expert * p.packed.matrix_bytes, row, block)
                  .byte(static_cast<int>(place - block * p.block_bytes.value));
    }
    p.out[at[0] + place * p.byte_stride] = static_cast<uint8_t>(value);
  });
}

template <class T>
__device__ __forceinline__ void store_half_piece(char* out, int64_t first,
                                                 const Pack<float> (&values)[kHalfPiece / 4]) {
  constexpr int kItems = kPackBytes / sizeof(T);
#pragma unroll
  for (int start = 0; start < kHalfPiece; start += kItems) {
    Pack<T> pack;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      pack.items[i] = from_float<T>(values[(start + i) / 4].items[i % 4]);
    }
    pack.store(out + (first + start) * sizeof(T));
  }
}

__global__ void __launch_bounds__(kMoveThreads) dequantize_records(const DequantizeParams p) {
  constexpr int kHalves = kMoveThreads / kPanelRows;
  for_each_block(p.blocks, [&](int64_t block) {
    const int64_t panel = p.panel_blocks.quotient(block);
    const int64_t row = panel * kPanelRows + threadIdx.x / kHalves;
    const int64_t half = (block - panel * p.panel_blocks.value) * kHalves + threadIdx.x % kHalves;
    if (row >= p.packed.rows || half >= 2 * p.packed.pieces) return;
    Pack<float> values[kHalfPiece / 4];
    read_half_piece(p.packed, p.panels, row, half, values);
    const int64_t first = row * p.packed.pieces * kPieceLength + half * kHalfPiece;
    if (p.dtype == DType::kFloat32) {
      store_half_piece<float>(p.out, first, values);
    } else if (p.dtype == DType::kFloat16) {
      store_half_piece<Half>(p.out, first, values);
    } else {
      store_half_piece<BFloat16>(p.out, first, values);
    }
  });
}

}  // namespace

Kernel<PackParams> pack_kernel() { return kernel_of(pack_records); }
Kernel<UnpackParams> unpack_kernel() { return kernel_of(unpack_bytes); }
Kernel<DequantizeParams> dequantize_kernel() { return kernel_of(dequantize_records); }

}  // namespace hotops::simt::packed
