#pragma once

#include "backends/library/arithmetic.h"
#include "backends/library/tables.h"

namespace hotops::library {

// What `apply_penalties` and `apply_logit_bias` share: the tokens that each row's request lists.
// Where there is none, the token is the vocabulary's size.
class TokenLists {
 public:
  // Lists sorted by token, so that equals form runs in their order.
  struct Runs {
    Value tokens, order;
    Value is_first, is_last;
  };

  // Neither `logits` nor `token_ids` is empty.
  TokenLists(const Value& logits, const Value& token_ids, const Value& lengths,
             const Value& indices);

  // `[rows, ...]` from `[requests, ...]`.
  Value of_rows(const Value& table) const;
  // `[rows, 1]` from what broadcasts to `[requests]`.
  Value column(const Value& vector) const;
  // Which places are within `lengths`, of any value.
  Value is_within(const Value& lengths) const;

  Value only(const Value& is_kept, const Value& listed) const {
    return select(is_kept, listed, vocabulary_);
  }
  Runs runs_of(const Value& listed) const;
  // `[rows, vocabulary]`: `entries` at the tokens, and 0 elsewhere. Equal tokens have equal
  // entries.
  Value spread(const Value& listed, const Value& entries) const;

  Value places;  // [capacity]
  Value tokens;  // [rows, capacity]

 private:
  int64_t rows_, vocabulary_, requests_;
  Index request_;
};

}  // namespace hotops::library
