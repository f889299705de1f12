#include "schemas/apply_logit_bias.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/token_lists.h"

namespace hotops::cpu {
namespace {

using Op = ops::ApplyLogitBias;

class ApplyLogitBias {
 public:
  explicit ApplyLogitBias(const Op::Spec& spec)
      : lists_(spec), bias_(spec.bias), tokens_{spec.token_ids.name, -1, lists_.vocabulary()} {}

  void run(const Op::Args& args) const {
    lists_.run<TokenList>(
        args, [&](const TokenList& list) { return checked(list); },
        [&](const TokenList& list, TokenLists::Scratch scratch) { add(args, list, scratch); });
  }
  bool is_long() const { return lists_.is_long(); }

 private:
  TokenList checked(const TokenList& list) const {
    for (int64_t place = 0; place < list.length; ++place) {
      tokens_.checked(lists_.token(list, place), list.request * lists_.capacity() + place);
    }
    return list;
  }

  // A mark is its token's last place in the list.
  void add(const Op::Args& args, const TokenList& list, TokenLists::Scratch scratch) const {
    const void* const bias = bias_.vector(args.bias, list.request);
    lists_.each_token(list, 0, [&](int64_t token, int64_t place) { scratch.marks[token] = place; });
    LogitEdit* end = scratch.edits;
    lists_.each_token(list, 0, [&](int64_t token, int64_t place) {
      if (scratch.marks[token] == place) *end++ = {token, bias_.real(bias, place)};
    });
    lists_.edit(args.logits, list, {scratch.edits, end});
  }

  TokenLists lists_;
  PerRow bias_;
  IndexBounds tokens_;
};

const Registration<Op, ApplyLogitBias> registration(backend());

}  // namespace
}  // namespace hotops::cpu
