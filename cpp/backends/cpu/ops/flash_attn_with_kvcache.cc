#include "schemas/flash_attn_with_kvcache.h"

#include "backends/cpu/attention/attention.h"
#include "backends/cpu/backend.h"

namespace hotops::cpu {
namespace {

class FlashAttnWithKvcache : public Attention {
 public:
  explicit FlashAttnWithKvcache(const ops::FlashAttnWithKvcache::Spec& spec)
      : Attention(attention_of(spec)) {}

  void run(const ops::FlashAttnWithKvcache::Args& args) const {
    Attention::run(arguments_of(args, description()));
  }
};

const Registration<ops::FlashAttnWithKvcache, FlashAttnWithKvcache> registration(backend());

}  // namespace
}  // namespace hotops::cpu
