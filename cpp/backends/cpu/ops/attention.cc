#include "backends/cpu/attention/attention.h"

#include "attentions.h"
#include "backends/cpu/backend.h"

namespace hotops::cpu {
namespace {

template <class Op>
struct Registered {
  Registration<Op, AttentionOf<Op>> registration{backend()};
};
[[maybe_unused]] const ops::EachAttention<Registered> registrations;

}  // namespace
}  // namespace hotops::cpu
