#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

#include "core/layout.h"
#include "core/shape.h"
#include "hotops/error.h"

namespace hotops {

struct ArgumentName {
  const char* name;
  int index = -1;  // within a list
};

// A piece of an error message.
struct Text {
  Text(const char* text);
  Text(std::string_view text);
  Text(const std::string& text);
  Text(std::integral auto number) : value(std::to_string(number)) {}
  Text(double number);
  Text(ArgumentName argument);
  Text(DType dtype);
  Text(Device device);
  Text(const Shape& shape);

  std::string value;
};

std::string join(std::initializer_list<Text> parts);

// The entry point adds the operator's name.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, Parts... parts) {
  throw Error(kind, join({Text(parts)...}));
}

// Runs `body`, and starts the message of any failure with `name`.
template <class Body>
auto named(const char* name, Body body) try {
  return body();
} catch (const Error& error) {
  throw Error(error.kind(), join({name, ": ", error.what()}));
} catch (const OutOfMemory& error) {
  throw OutOfMemory(join({name, ": ", error.what()}));
}

// DLPack's name for a kind of device, such as "cuda", or null.
const char* device_type_name(int type);

}  // namespace hotops
