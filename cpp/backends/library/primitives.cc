#include "backends/library/primitives.h"

namespace hotops::library {

std::byte* Scratch::take(int64_t bytes) {
  if (!held_ || bytes > bytes_) {
    held_.emplace(bytes, stream_);
    bytes_ = bytes;
  }
  return held_->data();
}

}  // namespace hotops::library
