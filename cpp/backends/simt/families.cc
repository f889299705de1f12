#include "backends/simt/backend.h"
#include "backends/simt/elementwise/elementwise.h"
#include "backends/simt/reduction/reduction.h"
#include "members.h"

namespace hotops::simt {
namespace {

[[maybe_unused]] const ops::EachMember<DeviceRegistration, Elementwise, Reduction> registrations;

}  // namespace
}  // namespace hotops::simt
