#include "schemas/flash_attn_with_kvcache.h"

#include "backends/simt/attention/attention.h"
#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

using Op = ops::FlashAttnWithKvcache;
const DeviceRegistration<Op, AttentionOf<Op>> registration;

}  // namespace
}  // namespace hotops::simt
