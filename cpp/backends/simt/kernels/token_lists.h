#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/strided.h"

namespace hotops::simt {

constexpr int kTokenListThreads = 256;

// A block edits a row of logits, at the tokens that the row's request lists.
struct TokenLists {
  Strided logits, token_ids, lengths, indices;
  uint32_t* marks;  // [blocks, vocabulary], of which a block sets those that it reads
  int64_t rows, vocabulary, requests, capacity;
};

struct Penalty {
  Strided tensor;
  float number;  // if there is no tensor
};

struct PenaltyParams {
  TokenLists lists;
  Strided prompt_lengths;
  Penalty repetition, frequency, presence;
};
Kernel<PenaltyParams> penalty_kernel();

struct LogitBiasParams {
  TokenLists lists;
  Strided bias;
};
Kernel<LogitBiasParams> logit_bias_kernel();

}  // namespace hotops::simt
