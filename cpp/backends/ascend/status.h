#pragma once

#include <acl/acl.h>

#include <string>

#include "core/failure.h"

namespace hotops::ascend {

// Phase one of a call failed, so that call has written nothing.
struct Refusal : Error {
  using Error::Error;
};

// The runtime and aclnn share one kind of status, and one text for each thread.
template <class Failure = Error>
[[noreturn, gnu::cold]] void raise(aclError status, const std::string& action);

inline void check(aclError status, const char* action) {
  if (status != ACL_SUCCESS) raise(status, action);
}

// The text stays until it is read, and the next failure would be blamed for it.
inline bool succeeded(aclError status) {
  if (status != ACL_SUCCESS) aclGetRecentErrMsg();
  return status == ACL_SUCCESS;
}

// Null names the default stream of this thread's context.
inline aclrtStream named_stream(void* stream) {
  if (stream == nullptr) check(aclrtCtxGetCurrentDefaultStream(&stream), "find the default stream");
  return stream;
}

}  // namespace hotops::ascend
