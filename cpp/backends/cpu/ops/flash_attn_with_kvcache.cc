#include "schemas/flash_attn_with_kvcache.h"

#include "backends/cpu/attention/attention.h"
#include "backends/cpu/backend.h"

namespace hotops::cpu {
namespace {

using Op = ops::FlashAttnWithKvcache;
const Registration<Op, AttentionOf<Op>> registration(backend());

}  // namespace
}  // namespace hotops::cpu
