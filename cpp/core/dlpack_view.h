#pragma once

#include <array>

#include "core/failure.h"
#include "core/layout.h"

namespace hotops {

constexpr DLDataType to_dlpack(DType dtype) {
  constexpr uint8_t kCodesByKind[] = {kDLOpaqueHandle, kDLBool,   kDLUInt,          kDLInt,
                                      kDLFloat,        kDLBfloat, kDLFloat8_e4m3fn, kDLFloat8_e5m2};
  return {kCodesByKind[static_cast<int>(facts_of(dtype).kind)],
          static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

// kNone for a type that hotops does not take.
inline DType from_dlpack(DLDataType type) {
  static constexpr auto kByCodeAndBytes = [] {
    std::array<DType, 16 * 16> table{};
    for (int index = 1; index < kDTypeCount; ++index) {
      const DLDataType known = to_dlpack(static_cast<DType>(index));
      table[known.code * 16 + known.bits / 8] = static_cast<DType>(index);
    }
    return table;
  }();
  if (type.lanes != 1 || type.code >= 16 || (type.bits & 0x87) != 0) return DType::kNone;
  return kByCodeAndBytes[type.code * 16 + type.bits / 8];
}

// Pinned memory is the host's, and managed memory the device's.
Device from_dlpack(DLDevice device);

constexpr const char* kKnownDTypes =
    "bool, an integer, a float of 16, 32 or 64 bits, float8_e4m3fn or float8_e5m2";

[[noreturn]] void refuse_dtype(ArgumentName name, DLDataType type);
[[noreturn]] void refuse_rank(ArgumentName name, int64_t rank);
void set_row_major_axes(Layout& layout, const int64_t* shape, int rank);

// Most tensors are matrices, and then no loop is entered.
template <class Visit>
[[gnu::always_inline]] inline void for_each_axis(int rank, Visit visit) {
  if (rank == 2) [[likely]] {
    visit(0);
    visit(1);
  } else {
    for (int axis = 0; axis < rank; ++axis) visit(axis);
  }
}

// Copies the metadata, which its producer may change later, and returns the first element.
[[gnu::always_inline]] inline void* read_dlpack(const DLTensor& tensor, ArgumentName name,
                                                Layout& layout) {
  const DType dtype = from_dlpack(tensor.dtype);
  const int rank = tensor.ndim;
  if (dtype == DType::kNone) refuse_dtype(name, tensor.dtype);
  if (rank < 0 || rank > kMaxRank) refuse_rank(name, rank);
  if (tensor.strides == nullptr) [[unlikely]] {
    set_row_major_axes(layout, tensor.shape, rank);
  } else {
    for_each_axis(
        rank, [&](int axis) { layout.set_axis(axis, tensor.shape[axis], tensor.strides[axis]); });
  }
  void* data = tensor.data ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
  const Device device = tensor.device.device_type == kDLCPU ? kHost : from_dlpack(tensor.device);
  layout.set_head(dtype, rank, alignment_class(data), device);
  return data;
}

}  // namespace hotops
