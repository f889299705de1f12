#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "core/schema.h"
#include "hotops/packed_weight.h"
#include "hotops/types.h"

namespace hotops {

// Any argument of the public C++ functions.
struct CppArgument {
  using Value =
      std::variant<std::monostate, const DLTensor*, const PackedWeight*, std::span<const DLTensor>,
                   Number, std::string_view, DLDataType, std::span<const int64_t>>;

  CppArgument(std::monostate) {}
  CppArgument(const DLTensor& tensor) : value(&tensor) {}
  CppArgument(const DLTensor* tensor) : value(tensor ? Value(tensor) : Value()) {}
  CppArgument(const PackedWeight& weight) : value(&weight) {}
  CppArgument(std::span<const DLTensor> tensors) : value(tensors) {}
  CppArgument(bool flag) : value(Number::of_integer(flag)) {}
  CppArgument(int64_t integer) : value(Number::of_integer(integer)) {}
  CppArgument(double real) : value(Number::of_real(real)) {}
  CppArgument(std::string_view choice) : value(choice) {}
  CppArgument(DLDataType dtype) : value(dtype) {}
  CppArgument(const std::vector<int64_t>& integers) : value(std::span(integers)) {}
  template <class T>
  CppArgument(const std::optional<T>& maybe) : value(maybe ? CppArgument(*maybe).value : Value()) {}
  template <class... Ts>
  CppArgument(const std::variant<Ts...>& either)
      : value(std::visit([](const auto& held) { return CppArgument(held).value; }, either)) {}

  Value value;
};

// `arguments` follow the schema's parameters.
void call_from_cpp(const Schema& schema, std::initializer_list<CppArgument> arguments, void* stream,
                   std::optional<int> implementation);

}  // namespace hotops
