#include "backends/ascend/status.h"

#include "core/failure.h"

namespace hotops::ascend {

void raise(aclError status, const std::string& action) {
  const char* text = aclGetRecentErrMsg();
  const std::string message = join({"the ascend back end could not ", action, ": ",
                                    text != nullptr ? text : "no reason", " (error ", status, ")"});
  if (status == ACL_ERROR_RT_MEMORY_ALLOCATION || status == ACL_ERROR_BAD_ALLOC) {
    throw OutOfMemory(message);
  }
  throw Error(ErrorKind::kRuntime, message);
}

}  // namespace hotops::ascend
