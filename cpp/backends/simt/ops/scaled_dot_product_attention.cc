#include "ops/scaled_dot_product_attention.h"

#include "backends/simt/attention/attention.h"
#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

class ScaledDotProductAttention : public Attention {
 public:
  explicit ScaledDotProductAttention(const ops::ScaledDotProductAttention::Spec& spec)
      : Attention(attention_of(spec)) {}

  void run(const ops::ScaledDotProductAttention::Args& args) const {
    const attention::Arguments arguments{
        .query = args.query,
        .key = args.key,
        .value = args.value,
        .out = args.out,
        .mask = args.attn_mask,
        .scale = scale_of(args.scale),
    };
    Attention::run(arguments, args.stream);
  }
};

const DeviceRegistration<ops::ScaledDotProductAttention, ScaledDotProductAttention> registration;

}  // namespace
}  // namespace hotops::simt
