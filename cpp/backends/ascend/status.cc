#include "backends/ascend/status.h"

namespace hotops::ascend {

template <class Failure>
void raise(aclError status, const std::string& action) {
  const char* text = aclGetRecentErrMsg();
  const std::string message = join({"the ascend back end could not ", action, ": ",
                                    text != nullptr ? text : "no reason", " (error ", status, ")"});
  if (status == ACL_ERROR_RT_MEMORY_ALLOCATION || status == ACL_ERROR_BAD_ALLOC) {
    throw OutOfMemory(message);
  }
  throw Failure(ErrorKind::kRuntime, message);
}

template void raise<Error>(aclError, const std::string&);
template void raise<Refusal>(aclError, const std::string&);

}  // namespace hotops::ascend
