#include "schemas/flash_attn_with_kvcache.h"

#include "backends/device/rotary_positions.h"
#include "backends/simt/attention/attention.h"
#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

class FlashAttnWithKvcache : public Attention {
 public:
  explicit FlashAttnWithKvcache(const ops::FlashAttnWithKvcache::Spec& spec)
      : Attention(attention_of(spec)) {}

  void run(const ops::FlashAttnWithKvcache::Args& args) const {
    const ops::AttentionArguments arguments = arguments_of(args, description());
    check_rotary_positions(description(), arguments.all_cached);
    Attention::run(arguments, args.stream);
  }
};

const DeviceRegistration<ops::FlashAttnWithKvcache, FlashAttnWithKvcache> registration;

}  // namespace
}  // namespace hotops::simt
