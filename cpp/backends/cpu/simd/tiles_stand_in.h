#pragma once

// AMX's tile instructions in software, after the pseudo-code in Intel's manual, so that the kernels
// that use them are tested on any machine. Where the processor would fault, this aborts.

#include <cstdint>

namespace hotops::cpu {

constexpr int kAmxTiles = 8;
constexpr int kAmxRows = 16;
constexpr int kAmxRowBytes = 64;
constexpr int kAmxTileBytes = kAmxRows * kAmxRowBytes;

// What `ldtilecfg` reads. A tile is left with no rows and no bytes, or has both.
struct alignas(64) AmxConfig {
  uint8_t palette = 1;
  uint8_t start_row = 0;
  uint8_t reserved[14] = {};
  uint16_t row_bytes[16] = {};
  uint8_t rows[16] = {};
};
static_assert(sizeof(AmxConfig) == 64);

class SoftwareTiles {
 public:
  explicit SoftwareTiles(const AmxConfig& config);
  SoftwareTiles(const SoftwareTiles&) = delete;
  ~SoftwareTiles();

  void zero(int tile);
  void load(int tile, const void* from, int64_t stride);
  void store(int tile, void* to, int64_t stride) const;
  void dot_bfloat16(int sums, int a, int b);
  void dot_bytes(int sums, int a, bool a_is_signed, int b, bool b_is_signed);

 private:
  void check(int tile) const;
  void check_product(int sums, int a, int b) const;

  AmxConfig config_;
  uint32_t data_[kAmxTiles][kAmxRows][kAmxRowBytes / 4];
};

}  // namespace hotops::cpu
