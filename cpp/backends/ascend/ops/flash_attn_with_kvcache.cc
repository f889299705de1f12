#include "schemas/flash_attn_with_kvcache.h"

#include "backends/ascend/attention.h"

namespace hotops::ascend {
namespace {

using Op = ops::FlashAttnWithKvcache;
const library::FusedRegistration registration(Op::schema.id, FusedAttentionPlan<Op>::make);

}  // namespace
}  // namespace hotops::ascend
