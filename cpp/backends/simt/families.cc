#include "backends/simt/backend.h"
#include "backends/simt/elementwise/elementwise.h"
#include "members.h"

namespace hotops::simt {
namespace {

template <class Op>
using Registered = DeviceRegistration<Op, Elementwise>;
[[maybe_unused]] const ops::EachMember<Registered> registrations;

}  // namespace
}  // namespace hotops::simt
