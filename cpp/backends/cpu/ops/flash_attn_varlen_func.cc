#include "schemas/flash_attn_varlen_func.h"

#include "backends/cpu/attention/attention.h"
#include "backends/cpu/backend.h"

namespace hotops::cpu {
namespace {

class FlashAttnVarlenFunc : public Attention {
 public:
  explicit FlashAttnVarlenFunc(const ops::FlashAttnVarlenFunc::Spec& spec)
      : Attention(attention_of(spec)) {}

  void run(const ops::FlashAttnVarlenFunc::Args& args) const {
    Attention::run(arguments_of(args, description()));
  }
};

const Registration<ops::FlashAttnVarlenFunc, FlashAttnVarlenFunc> registration(backend());

}  // namespace
}  // namespace hotops::cpu
