// Shows calls and their ranges to Nsight. NVTX is only headers, which a partial toolkit may lack.

#if __has_include(<nvtx3/nvToolsExt.h>)

#include <nvtx3/nvToolsExt.h>

#include "core/profile.h"

namespace hotops::nvidia {
namespace {

constexpr RangeMarker kMarker{[](const char* name) { nvtxRangePushA(name); },
                              [] { nvtxRangePop(); }};

[[maybe_unused]] const bool is_installed = (range_marker = &kMarker);

}  // namespace
}  // namespace hotops::nvidia

#endif
