#include "schemas/scaled_dot_product_attention.h"

#include "backends/cpu/attention/attention.h"
#include "backends/cpu/backend.h"

namespace hotops::cpu {
namespace {

class ScaledDotProductAttention : public Attention {
 public:
  explicit ScaledDotProductAttention(const ops::ScaledDotProductAttention::Spec& spec)
      : Attention(attention_of(spec)) {}

  void run(const ops::ScaledDotProductAttention::Args& args) const {
    Attention::run(arguments_of(args, description()));
  }
};

const Registration<ops::ScaledDotProductAttention, ScaledDotProductAttention> registration(
    backend());

}  // namespace
}  // namespace hotops::cpu
