#pragma once

#include <string_view>

#include "core/schema.h"

namespace hotops {

// Writes attribute values into a call's arrays, the same way for every language.
struct Attributes {
  int64_t* settings;
  Number* numbers;

  void reset(const Schema& schema, const Parameter& parameter) const;
  void set_number(const Parameter& parameter, Number number) const;
  void set_choice(const Parameter& parameter, std::string_view choice) const;
  void set_dtype(const Parameter& parameter, DType dtype) const;
  void set_integers(const Parameter& parameter, std::span<const int64_t> integers) const;
};

constexpr int setting_words(const Parameter& parameter) {
  return parameter.setting < 0 ? 0 : parameter.kind == Kind::kInts ? 1 + kMaxRank : 1;
}

// A setting as its caller wrote it, for messages.
std::string describe_setting(const Parameter& parameter, const int64_t* settings);

}  // namespace hotops
