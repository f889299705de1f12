#include "schemas/scaled_dot_product_attention.h"

#include "backends/simt/attention/attention.h"
#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

using Op = ops::ScaledDotProductAttention;
const DeviceRegistration<Op, AttentionOf<Op>> registration;

}  // namespace
}  // namespace hotops::simt
