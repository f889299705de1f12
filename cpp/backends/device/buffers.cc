#include "backends/device/buffers.h"

#include <bit>

#include "core/arithmetic.h"

namespace hotops::device {

Buffer* best_fit(std::list<Buffer>& buffers, uint64_t stream, int64_t bytes) {
  Buffer* best = nullptr;
  for (Buffer& buffer : buffers) {
    if (buffer.stream != stream || buffer.is_lent) continue;
    const bool is_better =
        best == nullptr ||
        (best->bytes < bytes ? buffer.bytes > best->bytes
                             : bytes <= buffer.bytes && buffer.bytes < best->bytes);
    if (is_better) best = &buffer;
  }
  return best;
}

int64_t generous(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return round_up(bytes, greater(step, 64 << 10));
}

}  // namespace hotops::device
