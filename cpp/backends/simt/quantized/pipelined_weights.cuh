#pragma once

// How a warp of the pipelined kernel brings its weights to shared memory, and from there to the
// tensor cores. It has four groups of eight rows. In a step, lane `4 * g + t` takes the `t`th
// quarter of the terms, of row `g` of each group.

#include "backends/simt/device/async_copy.cuh"
#include "backends/simt/device/fragments.cuh"
#include "backends/simt/device/opaque.cuh"
#include "backends/simt/packed/pieces.cuh"
#include "backends/simt/quantized/finish.cuh"

namespace hotops::simt::quantized {

constexpr int kGroups = kWarpWeights / kOctet;

// A line of a step is kChunks of 16 bytes. This places them so that no eight consecutive lanes meet
// in a bank, as they copy consecutive chunks or read one of each quarter of two lines.
template <int kChunks>
__device__ __forceinline__ int place_of_chunk(int line, int chunk) {
  static_assert(kChunks == 8 || kChunks == 16);
  return (line * kChunks + (chunk ^ chunk >> 3 ^ (line & 1) * (kChunks / 8))) * kPackBytes;
}

// Eight terms of a row of each group, as pairs.
struct Octets {
  Pack<uint32_t> groups[kGroups];
};

class FloatWeights {
 public:
  static constexpr int kChunks = kFloatStep / kOctet;

  __device__ __forceinline__ FloatWeights(const ProductParams& p, const Task& task,
                                          int64_t first_column)
      : p_(p), matrix_(task.matrix(p) + crew_lane() % kChunks * kPackBytes) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      rows_[group] = start_of_group(p, first_column, group) + crew_lane() / kChunks;
    }
  }

  __device__ __forceinline__ void copy(char* to, int64_t step) const {
    constexpr int kLines = kCrew / kChunks;
    const int chunk = crew_lane() % kChunks;
    const bool is_in_row = step * kChunks + chunk < 2 * p_.pieces;
    to += place_of_chunk<kChunks>(crew_lane() / kChunks, chunk);
#pragma unroll
    for (int line = 0; line < kWarpWeights; line += kLines) {
      const int64_t row = rows_[line / kOctet] + line % kOctet;
      copy_async(to + line * kChunks * kPackBytes,
                 matrix_ + row * p_.weight_stride + step * kChunks * kPackBytes,
                 is_in_row && row < p_.n);
    }
  }

  // Calls `multiply(index, octets)` for each octet of the lane's quarter.
  template <class Multiply>
  __device__ __forceinline__ void read(const char* from, Multiply multiply) const {
#pragma unroll
    for (int index = 0; index < kChunks / 4; ++index) {
      const int chunk = crew_lane() % 4 * (kChunks / 4) + index;
      const char* const own = from + place_of_chunk<kChunks>(crew_lane() / 4, chunk);
      Octets octets;
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        octets.groups[group] = Pack<uint32_t>::load(own + group * kOctet * kChunks * kPackBytes);
      }
      multiply(index, octets);
    }
  }

 private:
  const ProductParams& p_;
  const char* matrix_;
  int64_t rows_[kGroups];
};

// A group is a panel, and a step a record. In shared memory, the groups take an odd number of
// turns of kInterleavedBytes, so that their distance is the same in every format.
template <class T>
class PackedWeights {
 public:
  static constexpr int kChunks = packed::kRecordLength / kOctet;

  __device__ __forceinline__ PackedWeights(const ProductParams& p, const Task& task,
                                           int64_t first_column)
      : panels_(p.panels) {
    const int64_t row = lesser(start_of_group(p, first_column, crew_lane() / kCopiers), p.n - 1);
    source_ = task.matrix(p) + panels_.record_at(row, 0) + crew_lane() % kCopiers * kPackBytes;
    const auto at = packed::Places::of(panels_.format, crew_lane() / 4, crew_lane() % 4);
    places_ = {spread(at.major), spread(at.minor), spread(at.low), spread(at.high)};
  }

  // Pieces past the end of a row have scales of 0, and here get codes to match.
  __device__ __forceinline__ void copy(char* to, int step) const {
    const int record_bytes = panels_.format.record_bytes;
    const char* const from = source_ + int64_t{step} * record_bytes;
    const bool is_last = step + 1 == static_cast<int>(panels_.records);
    const int left =
        (is_last ? panels_.last_record_bytes : record_bytes) - crew_lane() % kCopiers * kPackBytes;
    to += crew_lane() * kPackBytes;
    const auto copy_turn = [&](int at) { copy_async(to + at * kGroups, from + at, at < left); };
    copy_turn(0);
#pragma unroll
    for (int at = kInterleavedBytes; at < packed::kMostRecordBytes; at += 2 * kInterleavedBytes) {
      if (at >= record_bytes) break;
      copy_turn(at);
      copy_turn(at + kInterleavedBytes);
    }
  }

  template <class Multiply>
  __device__ __forceinline__ void read(const char* from, Multiply multiply) const {
    const char* records[kGroups];
    packed::Places places[kGroups];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      records[group] = from + group * kInterleavedBytes;
      places[group] = places_;
    }
    const Pieces pieces(panels_.format, records, places);
    const bool is_float8 = panels_.format.codes == ops::CodeKind::kFloat8;
#pragma unroll
    for (int index = 0; index < kChunks / 4; ++index) {
      multiply(index, is_float8 ? rounded<true>(pieces, index) : rounded<false>(pieces, index));
    }
  }

 private:
  using Pieces = packed::Pieces<kGroups, true>;
  static constexpr int kCopiers = kCrew / kGroups;
  static_assert(kCopiers * kPackBytes == kInterleavedBytes);

  __device__ static int spread(int at) {
    return opaque(at + (at & -kInterleavedBytes) * (kGroups - 1));
  }

  template <bool kIsFloat8>
  __device__ __forceinline__ static Octets rounded(const Pieces& pieces, int index) {
    Octets octets;
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i) {
      const Pack<float> values = pieces.values<kIsFloat8>(i / 2, 2 * index + i % 2);
      uint32_t* const pairs = &octets.groups[i / 2].items[i % 2 * 2];
      pairs[0] = round_pair<T>(values.items[0], values.items[1]);
      pairs[1] = round_pair<T>(values.items[2], values.items[3]);
    }
    return octets;
  }

  const packed::Panels& panels_;
  const char* source_;
  packed::Places places_;
};

}  // namespace hotops::simt::quantized
