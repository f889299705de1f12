#include "schemas/flash_attn_varlen_func.h"

#include "backends/ascend/attention.h"

namespace hotops::ascend {
namespace {

using Op = ops::FlashAttnVarlenFunc;
const library::FusedRegistration registration(Op::schema.id, FusedAttentionPlan<Op>::make);

}  // namespace
}  // namespace hotops::ascend
