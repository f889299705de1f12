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
  kFloat8E4M3,
  kFloat8E5M2,
};

enum class DTypeKind : uint8_t { kNone, kBool, kUnsigned, kSigned, kFloat, kBFloat, kE4M3, kE5M2 };

struct DTypeFacts {
  const char* name;
  DTypeKind kind;
  int size_log2;
};

// Static, as is all below, so that code built for one instruction set never lends its copy to
// another. A dtype without a row does not compile.
static constexpr DTypeFacts facts_of(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::kNone:     return {"none",     DTypeKind::kNone,     0};
    case DType::kBool:     return {"bool",     DTypeKind::kBool,     0};
    case DType::kUInt8:    return {"uint8",    DTypeKind::kUnsigned, 0};
    case DType::kUInt16:   return {"uint16",   DTypeKind::kUnsigned, 1};
    case DType::kUInt32:   return {"uint32",   DTypeKind::kUnsigned, 2};
    case DType::kUInt64:   return {"uint64",   DTypeKind::kUnsigned, 3};
    case DType::kInt8:     return {"int8",     DTypeKind::kSigned,   0};
    case DType::kInt16:    return {"int16",    DTypeKind::kSigned,   1};
    case DType::kInt32:    return {"int32",    DTypeKind::kSigned,   2};
    case DType::kInt64:    return {"int64",    DTypeKind::kSigned,   3};
    case DType::kFloat16:  return {"float16",  DTypeKind::kFloat,    1};
    case DType::kBFloat16: return {"bfloat16", DTypeKind::kBFloat,   1};
    case DType::kFloat32:  return {"float32",  DTypeKind::kFloat,    2};
    case DType::kFloat64:  return {"float64",  DTypeKind::kFloat,    3};
    case DType::kFloat8E4M3: return {"float8_e4m3fn", DTypeKind::kE4M3, 0};
    case DType::kFloat8E5M2: return {"float8_e5m2",   DTypeKind::kE5M2, 0};
  }
  // clang-format on
  return {};
}

// The table's columns, packed into words, which a GPU and a hot loop can read without memory.
struct DTypeColumns {
  int count = 0;
  uint64_t sizes_log2 = 0;  // two bits each
  uint32_t of_kind[static_cast<int>(DTypeKind::kE5M2) + 1] = {};

  constexpr DTypeColumns() {
    for (; facts_of(static_cast<DType>(count)).name != nullptr; ++count) {
      const DTypeFacts facts = facts_of(static_cast<DType>(count));
      sizes_log2 |= static_cast<uint64_t>(facts.size_log2) << 2 * count;
      of_kind[static_cast<int>(facts.kind)] |= 1u << count;
    }
  }
};
constexpr int kDTypeCount = DTypeColumns().count;
constexpr uint64_t kDTypeSizesLog2 = DTypeColumns().sizes_log2;
template <DTypeKind... kKinds>
constexpr uint32_t kDTypesOf = (DTypeColumns().of_kind[static_cast<int>(kKinds)] | ...);

struct Half {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};
struct Float8E4M3 {
  uint8_t bits;
};
struct Float8E5M2 {
  uint8_t bits;
};

static constexpr const char* name_of(DType dtype) { return facts_of(dtype).name; }
static constexpr int size_log2(DType dtype) {
  return kDTypeSizesLog2 >> 2 * static_cast<int>(dtype) & 3;
}
static constexpr int size_of(DType dtype) { return 1 << size_log2(dtype); }
static constexpr bool is_float(DType dtype) {
  return kDTypesOf<DTypeKind::kFloat, DTypeKind::kBFloat> >> static_cast<int>(dtype) & 1;
}
// These are only stored and converted, so they do not count as floats.
static constexpr bool is_float8(DType dtype) {
  return kDTypesOf<DTypeKind::kE4M3, DTypeKind::kE5M2> >> static_cast<int>(dtype) & 1;
}
static constexpr bool is_integer(DType dtype) {
  return kDTypesOf<DTypeKind::kUnsigned, DTypeKind::kSigned> >> static_cast<int>(dtype) & 1;
}
static constexpr bool has_sign(DType dtype) {
  return is_float(dtype) || is_float8(dtype) ||
         (kDTypesOf<DTypeKind::kSigned> >> static_cast<int>(dtype) & 1);
}
static constexpr bool is_16_bit_float(DType dtype) {
  return is_float(dtype) && size_of(dtype) == 2;
}
static constexpr DType accumulation_dtype(DType dtype) {
  return is_16_bit_float(dtype) ? DType::kFloat32 : dtype;
}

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
  if (!has_sign(dtype)) return visit_width(dtype, visit);
  return visit_width(dtype, [&](auto wide) { return visit(std::make_signed_t<decltype(wide)>{}); });
}

}  // namespace hotops
