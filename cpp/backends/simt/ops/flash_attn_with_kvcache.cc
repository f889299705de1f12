#include "ops/flash_attn_with_kvcache.h"

#include "backends/simt/attention/attention.h"
#include "backends/simt/backend.h"
#include "core/failure.h"

namespace hotops::simt {
namespace {

// Only a length that is a number can be checked without waiting for the device.
void check_rotary_positions(const ops::Attention& plan, int64_t cached) {
  if (!plan.cosines || plan.cached || plan.sequences == 0) return;
  const bool has_window = lesser(plan.window_left, plan.window_right) < ops::Attention::kUnlimited;
  const int64_t positions = greater(plan.appended, has_window ? plan.queries : plan.queries > 0);
  if (positions == 0 || cached + positions <= plan.rotary_rows) return;
  fail(ErrorKind::kValue, "'cache_seqlens' takes the sequences to position ",
       cached + positions - 1, ", expected less than the ", plan.rotary_rows,
       " rows of 'rotary_cos'");
}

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
