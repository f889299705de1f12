#include "schemas/flash_attn_varlen_func.h"

#include "backends/cpu/attention/attention.h"
#include "backends/cpu/backend.h"

namespace hotops::cpu {
namespace {

using Op = ops::FlashAttnVarlenFunc;
const Registration<Op, AttentionOf<Op>> registration(backend());

}  // namespace
}  // namespace hotops::cpu
