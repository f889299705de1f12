#pragma once

#include "backends/device/workspace.h"
#include "backends/simt/kernels/token_lists.h"
#include "backends/simt/launch.h"
#include "core/failure.h"

namespace hotops::simt {

// What `apply_penalties` and `apply_logit_bias` share: the `lists` of their Params.
template <class Params>
class TokenListLaunch {
 public:
  TokenListLaunch(const auto& spec, Kernel<Params> kernel)
      : lists_{Strided::of(spec.logits),
               Strided::of(spec.token_ids),
               Strided::of(spec.lengths),
               Strided::of(spec.indices),
               nullptr,
               spec.logits.shape[0],
               spec.logits.shape[1],
               spec.token_ids.shape[0],
               spec.token_ids.shape[1]},
        blocks_(spec.token_ids.empty() ? 0 : lesser(lists_.rows, kMostBlocks)),
        launch_(kernel, kTokenListThreads) {
    if (lists_.capacity > INT32_MAX) {
      fail(ErrorKind::kNotImplemented, "'token_ids' has ", lists_.capacity,
           " columns, expected fewer than 2**31 on the ", vendor().name, " back end");
    }
  }

  void operator()(const auto& args, Params p) const {
    const Workspace marks(blocks_ * lists_.vocabulary * sizeof(uint32_t), args.stream);
    p.lists = lists_;
    p.lists.logits.bind(args.logits);
    p.lists.token_ids.bind(args.token_ids);
    p.lists.lengths.bind(args.lengths);
    p.lists.indices.bind(args.indices);
    p.lists.marks = reinterpret_cast<uint32_t*>(marks.data());
    launch_(blocks_, args.stream, p);
  }

 private:
  // Each has a word of workspace for each token, and little to do.
  static constexpr int kMostBlocks = 64;

  TokenLists lists_;
  int64_t blocks_;
  Launch<Params> launch_;
};

}  // namespace hotops::simt
