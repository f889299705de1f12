#include "core/attributes.h"

#include <algorithm>

namespace hotops {

void Attributes::reset(const Schema& schema, const Parameter& parameter) const {
  if (parameter.number >= 0) numbers[parameter.number] = schema.default_numbers[parameter.number];
  for (int word = 0; word < setting_words(parameter); ++word) {
    settings[parameter.setting + word] = schema.default_settings[parameter.setting + word];
  }
}

void Attributes::set_number(const Parameter& parameter, Number number) const {
  if (parameter.number >= 0) {
    numbers[parameter.number] = number;
  } else if (parameter.kind == Kind::kFloat) {
    settings[parameter.setting] = std::bit_cast<int64_t>(number.real);
  } else if (number.integer == kAbsentSetting) {
    fail(ErrorKind::kValue, ArgumentName{parameter.name}, " is ", number.integer,
         ", which is out of range");
  } else {
    settings[parameter.setting] = number.integer;
  }
}

void Attributes::set_choice(const Parameter& parameter, std::string_view choice) const {
  const auto found = std::ranges::find(parameter.choices, choice);
  if (found == parameter.choices.end()) {
    std::string known;
    for (const char* name : parameter.choices) {
      known += join({known.empty() ? "'" : " or '", name, "'"});
    }
    fail(ErrorKind::kValue, ArgumentName{parameter.name}, " is '", choice, "', expected ", known);
  }
  const int64_t index = found - parameter.choices.begin();
  if (parameter.kind == Kind::kInts) set_integers(parameter, {});
  settings[parameter.setting] = parameter.kind == Kind::kInts ? ~index : index;
}

void Attributes::set_dtype(const Parameter& parameter, DType dtype) const {
  settings[parameter.setting] = static_cast<int64_t>(dtype);
}

void Attributes::set_integers(const Parameter& parameter, std::span<const int64_t> integers) const {
  if (integers.size() > kMaxRank) {
    fail(ErrorKind::kValue, ArgumentName{parameter.name}, " has ", integers.size(),
         " items, expected at most ", kMaxRank);
  }
  int64_t* words = settings + parameter.setting;
  words[0] = static_cast<int64_t>(integers.size());
  std::fill(std::ranges::copy(integers, words + 1).out, words + 1 + kMaxRank, 0);
}

std::string describe_setting(const Parameter& parameter, const int64_t* settings) {
  const int64_t word = settings[parameter.setting];
  switch (parameter.kind) {
    case Kind::kBool:
      return word != 0 ? "True" : "False";
    case Kind::kFloat:
      return join({std::bit_cast<double>(word)});
    case Kind::kChoice:
      return join({"'", parameter.choices[word], "'"});
    case Kind::kDType:
      return word == 0 ? "None" : name_of(static_cast<DType>(word));
    case Kind::kInts:
      if (word < 0) return join({"'", parameter.choices[~word], "'"});
      return join({integers_setting(settings + parameter.setting)});
    default:
      return word == kAbsentSetting ? "None" : join({word});
  }
}

}  // namespace hotops
