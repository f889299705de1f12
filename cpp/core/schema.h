#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/operand.h"
#include "operator_places.h"

namespace hotops {

// A call's arguments lie in three arrays. Tensors hold a slot each: the outputs' follow the
// inputs', and a list's items come last. Settings are the attributes that shape a plan, as words of
// its key. Numbers are the attributes that only kernels read.

struct Number {
  enum class Kind : uint8_t { kNone, kInteger, kReal };

  static constexpr Number of_integer(int64_t value) {
    return {Kind::kInteger, value, static_cast<double>(value)};
  }
  static constexpr Number of_real(double value) { return {Kind::kReal, 0, value}; }

  explicit operator bool() const { return kind != Kind::kNone; }
  std::optional<double> optional_real() const { return *this ? std::optional(real) : std::nullopt; }
  std::optional<int64_t> optional_integer() const {
    return *this ? std::optional(integer) : std::nullopt;
  }

  Kind kind;
  int64_t integer;  // from 2^63 on it wraps, and `real` tells
  double real;
};

// At most one of the two is there.
struct TensorOrNumber {
  const void* data;
  Number number;
};

constexpr int64_t kAbsentSetting = INT64_MIN;

inline std::optional<int64_t> optional_setting(int64_t word) {
  return word == kAbsentSetting ? std::nullopt : std::optional(word);
}

// A list of integers takes its length and kMaxRank more words, padded with 0.
inline Shape integers_setting(const int64_t* words) {
  return {words + 1, static_cast<int>(words[0])};
}

enum class Kind : uint8_t {
  kTensor,
  kTensorList,
  kTensorOrInt,
  kTensorOrFloat,
  kTensorOrNumber,
  kBool,
  kInt,
  kFloat,
  kNumber,  // an integer or a float, kept as given
  kChoice,
  kDType,
  kInts,
};

enum class Role : uint8_t { kInput, kUpdated, kOutput };

// Members that index an array are -1 where they do not apply.
struct Parameter {
  const char* name;
  Kind kind;
  Role role;
  bool required;
  bool takes_none;
  bool optional;        // of an output: only made when the checks describe it
  bool may_be_on_host;  // while the call runs on a device
  int8_t tensor;
  int8_t setting;
  int8_t number;
  int8_t needs;         // a parameter that must be named beside this one in the short form
  int8_t written_with;  // an updated tensor is only written when this slot is present
  uint32_t in_place;    // the slots of inputs that may be exactly this output
  std::span<const char* const> choices;
  bool may_be_packed = false;

  constexpr bool is_attribute() const { return kind != Kind::kTensor && kind != Kind::kTensorList; }
};

// What planning may see of a call.
struct PlanRequest {
  std::span<Operand> operands;
  const int64_t* settings;
};

// What only running may see.
struct Frame {
  void* const* data;
  const Number* numbers;
  void* stream;
  const int64_t* settings;
};

struct Schema {
  const char* name;
  int id;
  std::span<const Parameter> parameters;
  std::span<const int8_t> tensor_parameters;  // by slot
  int8_t list_parameter;
  int8_t leading_slot;  // the first tensor, or the first of a list: it chooses the back end
  std::span<const int8_t> short_form;
  size_t short_form_least;  // the parameters past this many may be left out
  std::span<const int64_t> default_settings;
  std::span<const Number> default_numbers;
  uint32_t written;  // the slots of outputs and updated tensors

  // Validates a call's metadata and describes the outputs that it left out.
  void (*check)(const PlanRequest&);
  // Validates the numbers, on every call. May be null.
  void (*check_numbers)(const PlanRequest&, const Number*);

  size_t positional = parameters.size();  // the rest are keyword-only

  constexpr int tensor_slots() const { return static_cast<int>(tensor_parameters.size()); }
  constexpr const Parameter& parameter_at(int slot) const {
    return parameters[slot < tensor_slots() ? tensor_parameters[slot] : list_parameter];
  }
  constexpr bool writes(int slot, const Layout* layouts) const {
    const Parameter& parameter = parameter_at(slot);
    return parameter.role != Role::kInput &&
           (parameter.written_with < 0 || layouts[parameter.written_with].head != 0);
  }
  constexpr ArgumentName name_at(int slot) const {
    return {parameter_at(slot).name, slot < tensor_slots() ? -1 : slot - tensor_slots()};
  }
};

}  // namespace hotops
