#include "core/dtype.h"

namespace hotops {

const char* name_of(DType dtype) {
  constexpr const char* kNames[kDTypeCount] = {"none",    "bool",     "uint8",   "uint16", "uint32",
                                               "uint64",  "int8",     "int16",   "int32",  "int64",
                                               "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(dtype)];
}

}  // namespace hotops
