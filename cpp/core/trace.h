#pragma once

#include "core/trace_log.h"

namespace hotops {

// Tells the open trace from earlier ones. It is 0 if there is none.
uint64_t open_trace();

// These act on `trace` if it is still open, for the calling thread.
void add_to_trace(uint64_t trace, const CallDescription& call, int64_t start, int64_t end,
                  std::span<const TimedRange> ranges);
void name_thread_in_trace(uint64_t trace, std::string name);

}  // namespace hotops
