#pragma once

#include <acl/acl.h>

#include <string>

#include "emulator/status.h"

namespace emulator::ascend {

// Leaves `text` for this thread's aclGetRecentErrMsg.
aclError refuse(aclError code, const std::string& text);
aclError translate(Status status);

// A failure unless this thread has chosen a device.
aclError check_context();

}  // namespace emulator::ascend
