#pragma once

#include "backends/ascend/status.h"

namespace hotops::ascend {

// Null names the default stream of this thread's context.
inline aclrtStream named_stream(void* stream) {
  if (stream == nullptr) check(aclrtCtxGetCurrentDefaultStream(&stream), "find the default stream");
  return stream;
}

}  // namespace hotops::ascend
