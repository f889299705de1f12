#include "backends/simt/attention/attention.h"

#include "attentions.h"
#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

template <class Op>
struct Registered {
  DeviceRegistration<Op, AttentionOf<Op>> registration;
};
[[maybe_unused]] const ops::EachAttention<Registered> registrations;

}  // namespace
}  // namespace hotops::simt
