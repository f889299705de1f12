#include "backends/cpu/simd/tiles_stand_in.h"

#include <bit>
#include <cfenv>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace hotops::cpu {
namespace {

constexpr int kColumns = kAmxRowBytes / 4;

// A thread has one set of registers.
thread_local const SoftwareTiles* configured = nullptr;

void require(bool holds, const char* fault) {
  if (holds) return;
  std::fprintf(stderr, "hotops: AMX would fault: %s\n", fault);
  std::abort();
}

float flushed(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>(bits & (bits & 0x7f800000 ? ~0u : 0x80000000));
}

float half_of(uint32_t pair, int half) {
  return flushed(std::bit_cast<float>(pair >> 16 * half << 16));
}

int byte_of(uint32_t four, int index, bool is_signed) {
  const uint8_t byte = four >> 8 * index;
  return is_signed ? static_cast<int8_t>(byte) : byte;
}

// The instruction neither reads nor changes the thread's rounding mode and flags.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&previous_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&previous_); }

 private:
  std::fenv_t previous_;
};

}  // namespace

SoftwareTiles::SoftwareTiles(const AmxConfig& config) : config_(config), data_{} {
  require(configured == nullptr, "a second configuration erases tiles that are in use");
  require(config.palette == 1 && config.start_row == 0, "another palette or first row");
  for (uint8_t byte : config.reserved) require(byte == 0, "a reserved byte is set");
  for (int tile = 0; tile < 16; ++tile) {
    const int rows = config.rows[tile], bytes = config.row_bytes[tile];
    require(rows <= (tile < kAmxTiles ? kAmxRows : 0) && bytes <= kAmxRowBytes,
            "a tile is too large");
    require((rows == 0) == (bytes == 0), "a tile has only one of rows and bytes");
  }
  configured = this;
}

SoftwareTiles::~SoftwareTiles() { configured = nullptr; }

void SoftwareTiles::check(int tile) const {
  require(configured == this, "another thread configured these tiles");
  require(config_.rows[tile] > 0, "a tile is not configured");
  require(config_.row_bytes[tile] % 4 == 0, "a tile's rows are no multiple of 4 bytes");
}

void SoftwareTiles::check_product(int sums, int a, int b) const {
  for (int tile : {sums, a, b}) check(tile);
  require(sums != a && sums != b && a != b, "a product names a tile twice");
  require(config_.rows[sums] == config_.rows[a] &&
              config_.row_bytes[sums] == config_.row_bytes[b] &&
              config_.row_bytes[a] / 4 == config_.rows[b],
          "the shapes of a product's tiles do not match");
}

void SoftwareTiles::zero(int tile) {
  check(tile);
  std::memset(data_[tile], 0, sizeof data_[tile]);
}

void SoftwareTiles::load(int tile, const void* from, int64_t stride) {
  zero(tile);
  for (int row = 0; row < config_.rows[tile]; ++row) {
    std::memcpy(data_[tile][row], static_cast<const std::byte*>(from) + row * stride,
                config_.row_bytes[tile]);
  }
}

void SoftwareTiles::store(int tile, void* to, int64_t stride) const {
  check(tile);
  for (int row = 0; row < config_.rows[tile]; ++row) {
    std::memcpy(static_cast<std::byte*>(to) + row * stride, data_[tile][row],
                config_.row_bytes[tile]);
  }
}

// The first and the second products of the pairs are summed apart, from zero, then with each other,
// and only then with what the tile held. Columns past the tile's are computed and never stored.
void SoftwareTiles::dot_bfloat16(int sums, int a, int b) {
  check_product(sums, a, b);
  const DefaultFloatMode mode;
  const int pairs = config_.rows[b];
  double terms[kAmxRows][2][kColumns];
  for (int pair = 0; pair < pairs; ++pair) {
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < kColumns; ++i) terms[pair][half][i] = half_of(data_[b][pair][i], half);
    }
  }
  for (int row = 0; row < config_.rows[sums]; ++row) {
    float halves[2][kColumns] = {};
    for (int pair = 0; pair < pairs; ++pair) {
      for (int half = 0; half < 2; ++half) {
        const double factor = half_of(data_[a][row][pair], half);
        // The product is exact in float64, and the sum then rounds as a fused one does.
        for (int i = 0; i < kColumns; ++i) {
          halves[half][i] =
              flushed(static_cast<float>(factor * terms[pair][half][i] + halves[half][i]));
        }
      }
    }
    for (int i = 0; i < kColumns; ++i) {
      uint32_t& sum = data_[sums][row][i];
      sum = std::bit_cast<uint32_t>(
          flushed(flushed(std::bit_cast<float>(sum)) + flushed(halves[0][i] + halves[1][i])));
    }
  }
}

void SoftwareTiles::dot_bytes(int sums, int a, bool a_is_signed, int b, bool b_is_signed) {
  check_product(sums, a, b);
  for (int step = 0; step < config_.rows[b]; ++step) {
    for (int index = 0; index < 4; ++index) {
      int16_t terms[kColumns];
      for (int i = 0; i < kColumns; ++i) terms[i] = byte_of(data_[b][step][i], index, b_is_signed);
      for (int row = 0; row < config_.rows[sums]; ++row) {
        const int16_t factor = byte_of(data_[a][row][step], index, a_is_signed);
        for (int i = 0; i < kColumns; ++i) data_[sums][row][i] += factor * terms[i];
      }
    }
  }
}

}  // namespace hotops::cpu
