#include "schemas/flash_attn_varlen_func.h"

#include "backends/simt/attention/attention.h"
#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

using Op = ops::FlashAttnVarlenFunc;
const DeviceRegistration<Op, AttentionOf<Op>> registration;

}  // namespace
}  // namespace hotops::simt
