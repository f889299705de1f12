#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

#include "core/arithmetic.h"
#include "core/dtype.h"

namespace hotops {

struct Device {
  uint8_t type;  // a DLDeviceType
  int32_t id;

  bool operator==(const Device&) const = default;
};
constexpr Device kHost{kDLCPU, 0};

// Alignment classes are the log2 of an address's alignment, up to 16 bytes.
constexpr int kFullyAligned = 4;
constexpr int kNoMemory = 7;

// The first page is never mapped, and a slice of a tensor without memory often lands in it.
inline int alignment_class(const void* data) {
  const auto address = reinterpret_cast<uintptr_t>(data);
  return address < 4096 ? kNoMemory : __builtin_ctzll(address | 1 << kFullyAligned);
}

// What a packed weight holds. The values after these stand for block formats: see ops/pack.h.
enum class PackedAs : uint8_t { kNothing, kFloats };
constexpr int kPackedAsCount = 32;

// All that a plan may know of a tensor. Strides count elements, and are 0 on an axis of length 1.
struct Layout {
  uint64_t head;  // all but the axes, in one word; 0 for an absent tensor
  int64_t shape[kMaxRank];
  int64_t strides[kMaxRank];

  void set_head(DType dtype, int rank, int alignment, Device device,
                PackedAs packing = PackedAs::kNothing) {
    head = static_cast<uint64_t>(rank) | static_cast<uint64_t>(dtype) << 8 |
           static_cast<uint64_t>(alignment) << 16 | static_cast<uint64_t>(packing) << 19 |
           uint64_t{device.type} << 24 | uint64_t{static_cast<uint32_t>(device.id)} << 32;
  }
  void set_axis(int axis, int64_t size, int64_t stride) {
    shape[axis] = size;
    strides[axis] = size == 1 ? 0 : stride;
  }

  bool present() const { return head != 0; }
  int rank() const { return static_cast<uint8_t>(head); }
  DType dtype() const { return static_cast<DType>(head >> 8 & 0xff); }
  int alignment() const { return head >> 16 & kNoMemory; }
  PackedAs packing() const { return static_cast<PackedAs>(head >> 19 & (kPackedAsCount - 1)); }
  Device device() const {
    return {static_cast<uint8_t>(head >> 24), static_cast<int32_t>(head >> 32)};
  }
};

}  // namespace hotops
