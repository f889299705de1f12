#pragma once

// Brings lines of queries, keys and values to shared memory, in the queries' 16-bit dtype.

#include "backends/simt/attention/packs.cuh"
#include "backends/simt/device/async_copy.cuh"

namespace hotops::simt::attention {

// kLines of kSize elements, which a block of kBlock threads copies together. Eight threads take 128
// consecutive bytes of a row.
template <int kLines, int kSize, int kBlock>
class SharedTile {
  static constexpr int kCopiers = 8, kStretch = kCopiers * kPackBytes;
  static constexpr int kLinesAtOnce = kBlock / kCopiers;
  static_assert(kLines % kLinesAtOnce == 0 && 2 * kSize % kStretch == 0);

 public:
  static constexpr int kPitch = kSize + 8;  // puts eight consecutive lines in different banks
  static constexpr int kElements = kLines * kPitch;

  __device__ __forceinline__ explicit SharedTile(uint16_t* tile)
      : thread_(ptx::unhoisted_thread()),
        own_line_(reinterpret_cast<char*>(tile + first_line() * kPitch)) {}

  // Starts the copies. Those of float8 then need `widen`.
  template <class OffsetOf>
  __device__ __forceinline__ void copy(const Source& from, OffsetOf offset_of_line) const {
    if (!from.is_packed) {
      gather(from, offset_of_line);
    } else if (from.width == 1) {
      copy_packs<1>(from, offset_of_line);
    } else {
      copy_packs<2>(from, offset_of_line);
    }
  }

  // Each thread widens what it copied, in place, so it needs a wait but no barrier.
  __device__ __forceinline__ void widen(const Description& plan) const {
    const int side = landing_side();
#pragma unroll 1
    for (int place = first_place(); place < kSize; place += kStretch) {
#pragma unroll 1
      for (int line = 0; line < kLines; line += kLinesAtOnce) {
        char* const both = own_line_ + 2 * (line * kPitch + place);
        const Words bytes = Words::load(both + side * kPackBytes);
        const Pack<uint32_t, 2> low{{bytes.items[0], bytes.items[1]}};
        const Pack<uint32_t, 2> high{{bytes.items[2], bytes.items[3]}};
        widened(side == 0 ? low : high, plan).store(both + side * kPackBytes);
        widened(side == 0 ? high : low, plan).store(both + (1 - side) * kPackBytes);
      }
    }
  }

 private:
  __device__ __forceinline__ int first_line() const { return thread_ / kCopiers; }
  __device__ __forceinline__ int first_place() const { return thread_ % kCopiers * kPackBytes; }

  // A pack of float8 lands in one half of the room that it will fill. Which half keeps the eight
  // threads in different banks.
  __device__ __forceinline__ int landing_side() const { return thread_ % kCopiers / 4; }
  __device__ __forceinline__ char* landing(int line, int place, int width) const {
    return own_line_ + 2 * line * kPitch +
           (width == 1 ? 2 * place + landing_side() * kPackBytes : place);
  }

  template <int kWidth, class OffsetOf>
  __device__ __forceinline__ void copy_packs(const Source& from, OffsetOf offset_of_line) const {
    // No load can pass a copy, so all come first.
    int64_t offsets[kLines / kLinesAtOnce];
#pragma unroll
    for (int line = 0; line < kLines; line += kLinesAtOnce) {
      offsets[line / kLinesAtOnce] = offset_of_line(first_line() + line);
    }
#pragma unroll
    for (int line = 0; line < kLines; line += kLinesAtOnce) {
      const int64_t offset = offsets[line / kLinesAtOnce];
      const char* const row = from.data + first_place() + (from.has(offset, 0) ? offset : 0);
#pragma unroll
      for (int first = 0; first < kSize * kWidth; first += kStretch) {
        const int place = first + first_place();
        if (first + kStretch > kSize * kWidth && place >= kSize * kWidth) continue;
        copy_async(landing(line, place, kWidth), row + first, from.has(offset, place));
      }
    }
  }

  template <class OffsetOf>
  __device__ __forceinline__ void gather(const Source& from, OffsetOf offset_of_line) const {
#pragma unroll 1
    for (int line = 0; line < kLines; line += kLinesAtOnce) {
#pragma unroll 1
      for (int place = first_place(); place < kSize * from.width; place += kStretch) {
        Words pack[1];
        from.gather(pack, place, [&](int) { return offset_of_line(first_line() + line); });
        pack[0].store(landing(line, place, from.width));
      }
    }
  }

  __device__ __forceinline__ static Words widened(Pack<uint32_t, 2> bytes,
                                                  const Description& plan) {
    Words pairs = attention::widen(bytes, plan.key.dtype);
    if (plan.query.dtype == DType::kBFloat16) {
#pragma unroll
      for (uint32_t& pair : pairs.items) {
        pair = round_pair<BFloat16>(low_of<Half>(pair), high_of<Half>(pair));
      }
    }
    return pairs;
  }

  unsigned thread_;
  char* own_line_;
};

}  // namespace hotops::simt::attention
