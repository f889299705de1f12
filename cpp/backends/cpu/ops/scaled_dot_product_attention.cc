#include "schemas/scaled_dot_product_attention.h"

#include "backends/cpu/attention/attention.h"
#include "backends/cpu/backend.h"

namespace hotops::cpu {
namespace {

using Op = ops::ScaledDotProductAttention;
const Registration<Op, AttentionOf<Op>> registration(backend());

}  // namespace
}  // namespace hotops::cpu
