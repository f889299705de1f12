#pragma once

#include <cstdint>
#include <type_traits>

namespace hotops {

enum class DType : uint8_t {
  kNone,  // an absent tensor, or a type that hotops does not know
  kBool,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};
constexpr int kDTypeCount = 14;

struct Half {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// Static, so that code built for one instruction set never lends its copy to another.
static constexpr int size_log2(DType dtype) {
  constexpr uint8_t kLog2[kDTypeCount] = {0, 0, 0, 1, 2, 3, 0, 1, 2, 3, 1, 1, 2, 3};
  return kLog2[static_cast<int>(dtype)];
}
static constexpr int size_of(DType dtype) { return 1 << size_log2(dtype); }
static constexpr bool is_float(DType dtype) { return dtype >= DType::kFloat16; }
static constexpr bool is_integer(DType dtype) { return dtype > DType::kBool && !is_float(dtype); }
static constexpr bool is_16_bit_float(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}
static constexpr DType accumulation_dtype(DType dtype) {
  return is_16_bit_float(dtype) ? DType::kFloat32 : dtype;
}

const char* name_of(DType dtype);

// Calls `visit` with a value of the element type. `dtype` must be a float.
template <class Visit>
static constexpr auto visit_float(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kFloat16:
      return visit(Half{});
    case DType::kBFloat16:
      return visit(BFloat16{});
    case DType::kFloat32:
      return visit(float{});
    default:
      return visit(double{});
  }
}

// Calls `visit` with the unsigned integer that is as wide as an element.
template <class Visit>
static constexpr auto visit_width(DType dtype, Visit visit) {
  switch (size_of(dtype)) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    default:
      return visit(uint64_t{});
  }
}

// Calls `visit` with a value of the element type. `dtype` must be an integer.
template <class Visit>
static constexpr auto visit_integer(DType dtype, Visit visit) {
  if (dtype < DType::kInt8) return visit_width(dtype, visit);
  return visit_width(dtype, [&](auto wide) { return visit(std::make_signed_t<decltype(wide)>{}); });
}

}  // namespace hotops
