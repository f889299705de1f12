#pragma once

#include "backends/cpu/attention/call.h"

namespace hotops::cpu::attention {

// Throws unless every length and index that the call will use is valid.
void check_sequences(const Plan& plan, const Arguments& arguments);

// These two trust what `check_sequences` has passed. `number` counts over the outer axes too.
Sequence find_sequence(const Plan& plan, const Arguments& arguments, int64_t number);

// A ragged batch may leave query tokens before and after its sequences. They see no key.
void clear_unclaimed_tokens(const Plan& plan, const Arguments& arguments);

}  // namespace hotops::cpu::attention
