#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace hotops {

// A weight that is laid out as its back end's kernels read it. It never changes, and its copies
// share its memory.
class PackedWeight {
 public:
  struct Contents;
  explicit PackedWeight(std::shared_ptr<const Contents> contents) : contents_(contents) {}
  // Moving copies, so that none is ever empty.
  PackedWeight(const PackedWeight&) = default;
  PackedWeight& operator=(const PackedWeight&) = default;

  // These three are the source's.
  std::span<const int64_t> shape() const;
  DLDataType dtype() const;
  DLDevice device() const;
  // Empty for floats.
  std::string_view format() const;
  int64_t nbytes() const;

  // Writes the source's elements to a tensor of its shape, dtype and device.
  void unpack(const DLTensor& out, void* stream = nullptr) const;

  const Contents& contents() const { return *contents_; }

 private:
  std::shared_ptr<const Contents> contents_;
};

// `weight` is [outputs, inputs] or [experts, outputs, inputs]: floats, or with a `format`, uint8
// blocks. On a device, this and `unpack` work on `stream`, and wait for it.
PackedWeight pack(const DLTensor& weight, std::string_view format = {}, void* stream = nullptr);

}  // namespace hotops
