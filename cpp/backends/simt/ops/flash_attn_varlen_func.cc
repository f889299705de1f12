#include "schemas/flash_attn_varlen_func.h"

#include "backends/simt/attention/attention.h"
#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

class FlashAttnVarlenFunc : public Attention {
 public:
  explicit FlashAttnVarlenFunc(const ops::FlashAttnVarlenFunc::Spec& spec)
      : Attention(attention_of(spec)) {}

  void run(const ops::FlashAttnVarlenFunc::Args& args) const {
    Attention::run(arguments_of(args, description()), args.stream);
  }
};

const DeviceRegistration<ops::FlashAttnVarlenFunc, FlashAttnVarlenFunc> registration;

}  // namespace
}  // namespace hotops::simt
