#pragma once

#include "backends/simt/kernel.h"
#include "core/dtype.h"

namespace hotops::simt {

// Each thread has this many loads in flight.
constexpr int kTilePacks = 4;
constexpr int kMaxTeamThreads = 1024;

// How a block divides into teams of threads, each of which reduces one row.
struct Teams {
  // Neighbouring threads share a row. The length and dtype alone decide the order of its sums.
  static Teams along(int64_t length, DType dtype, int max_threads = kMaxTeamThreads);
  // Neighbouring threads take neighbouring rows, which is faster if those lie side by side.
  static Teams across(int64_t length, DType dtype, int64_t rows, int max_threads = kMaxTeamThreads);

  constexpr int width() const { return 1 << width_log2; }
  constexpr int threads() const { return width() << count_log2; }
  constexpr int64_t blocks_for(int64_t rows) const { return ((rows - 1) >> count_log2) + 1; }
  // How many elements a team holds in registers.
  int tile_size(DType dtype) const { return width() * kTilePacks * kPackBytes / size_of(dtype); }

  int width_log2, count_log2;
  bool is_interleaved;
};

}  // namespace hotops::simt
