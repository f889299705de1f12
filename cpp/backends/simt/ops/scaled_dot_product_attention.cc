#include "schemas/scaled_dot_product_attention.h"

#include "backends/simt/attention/attention.h"
#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

class ScaledDotProductAttention : public Attention {
 public:
  explicit ScaledDotProductAttention(const ops::ScaledDotProductAttention::Spec& spec)
      : Attention(attention_of(spec)) {}

  void run(const ops::ScaledDotProductAttention::Args& args) const {
    Attention::run(arguments_of(args, description()), args.stream);
  }
};

const DeviceRegistration<ops::ScaledDotProductAttention, ScaledDotProductAttention> registration;

}  // namespace
}  // namespace hotops::simt
