#include "backends/simt/kernels/teams.h"

#include <bit>

#include "backends/simt/runtime.h"
#include "core/arithmetic.h"

namespace hotops::simt {
namespace {

constexpr int kLeastThreadsLog2 = 7;

int ceil_log2(int64_t count) { return std::bit_width(static_cast<uint64_t>(count - 1)); }

Teams arrange(int64_t length, DType dtype, int count_log2, int max_threads, bool is_interleaved) {
  const int64_t packs = ceil_div(length * size_of(dtype), kPackBytes);
  // Fewer than four threads would use only part of each memory transaction.
  const int64_t wanted = greater(ceil_div(packs, kTilePacks), lesser(packs, 4));
  const int width_log2 =
      ceil_log2(lesser(wanted, lesser(max_threads, device_limits().max_threads) >> count_log2));
  return {width_log2, static_cast<int>(greater(count_log2, kLeastThreadsLog2 - width_log2)),
          is_interleaved};
}

}  // namespace

Teams Teams::along(int64_t length, DType dtype, int max_threads) {
  return arrange(length, dtype, 0, max_threads, false);
}

Teams Teams::across(int64_t length, DType dtype, int64_t rows, int max_threads) {
  const int side_by_side = rows >= 32 * device_limits().processors ? 32 : 16;
  return arrange(length, dtype, ceil_log2(lesser(rows, side_by_side)), max_threads, true);
}

}  // namespace hotops::simt
