#include "core/failure.h"

#include <charconv>

#include "core/backend.h"

namespace hotops {

const char* device_type_name(int type) {
  switch (type) {
    case kDLCPU:
      return "cpu";
    case kDLCUDA:
      return "cuda";
    case kDLMetal:
      return "metal";
    case kDLROCM:
      return "rocm";
    case kDLExtDev:
      return "ext";
    case kDLOneAPI:
      return "oneapi";
    default:
      return nullptr;
  }
}

Text::Text(const char* text) : value(text) {}
Text::Text(std::string_view text) : value(text) {}
Text::Text(const std::string& text) : value(text) {}
Text::Text(DType dtype) : value(name_of(dtype)) {}

Text::Text(double number) {
  char digits[32];
  value.assign(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
}

Text::Text(ArgumentName argument)
    : value(argument.index < 0 ? join({"'", argument.name, "'"})
                               : join({"'", argument.name, "[", argument.index, "]'"})) {}

Text::Text(Device device) {
  const Backend* backend = find_backend(device);
  const char* name = backend != nullptr ? backend->device_name() : device_type_name(device.type);
  value = name != nullptr ? name : join({"dlpack", device.type});
  if (device != kHost) value += join({":", device.id});
}

Text::Text(const Shape& shape) : value("(") {
  for (int axis = 0; axis < shape.rank(); ++axis) value += join({axis ? ", " : "", shape[axis]});
  value += shape.rank() == 1 ? ",)" : ")";
}

std::string join(std::initializer_list<Text> parts) {
  std::string text;
  for (const Text& part : parts) text += part.value;
  return text;
}

}  // namespace hotops
