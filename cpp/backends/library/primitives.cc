#include "backends/library/primitives.h"

namespace hotops::library {

Scratch::Scratch(Sizes& sizes, void* stream) : sizes_(sizes), stream_(stream) {
  for (Area area : {kForVendor, kForStep}) held_[area].emplace(sizes[area], stream);
}

std::byte* Scratch::take(int64_t bytes, Area area) {
  if (bytes > sizes_[area]) {
    held_[area].emplace(bytes, stream_);
    sizes_[area] = bytes;
  }
  return held_[area]->data();
}

}  // namespace hotops::library
