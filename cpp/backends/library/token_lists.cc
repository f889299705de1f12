#include "backends/library/token_lists.h"

#include "backends/device/runtime.h"
#include "backends/library/words.h"

namespace hotops::library {

TokenLists::TokenLists(const Value& logits, const Value& token_ids, const Value& lengths,
                       const Value& indices)
    : rows_(logits.shape[0]),
      vocabulary_(logits.shape[1]),
      requests_(token_ids.shape[0]),
      request_(indices ? Index::into(requests_, indices) : Index{}) {
  if (vocabulary_ > 1 << 24) {  // tokens are sorted as float32
    fail(ErrorKind::kNotImplemented, "'logits' has ", vocabulary_,
         " tokens, expected at most 2**24 on the ", device::vendor().name, " back end");
  }
  expect_indexable(rows_ * greater(vocabulary_ + 1, token_ids.shape[1]));
  places = arange(*logits.composer, token_ids.shape[1]);
  const Index token = Index::into(vocabulary_, of_rows(token_ids));
  const Value has_request = indices ? request_.is_valid.unsqueezed(1) : Value{};
  tokens =
      only(token.is_valid & has_request & (lengths ? is_within(lengths) : Value{}), token.safe);
}

Value TokenLists::of_rows(const Value& table) const {
  return request_.safe ? gather(table, request_.safe) : table;
}

Value TokenLists::column(const Value& vector) const {
  return of_rows(compact(vector.broadcast({requests_}))).unsqueezed(1);
}

Value TokenLists::is_within(const Value& lengths) const {
  const auto [low, high] = Words::of(column(lengths));
  return places < select(high < 0, 0, select(equal(high, 0) & (0 <= low), low, INT32_MAX));
}

TokenLists::Runs TokenLists::runs_of(const Value& listed) const {
  Composer& composer = *listed.composer;
  const int64_t capacity = listed.shape[1];
  const SortedRows sorted = sort_rows(listed);
  const Value padded = filled(composer, DType::kInt32, {rows_, capacity + 2}, -1);
  const Value middle = padded.sliced(1, 1, capacity);
  assign(middle, sorted.values);
  const auto differs_from = [&](int64_t begin) {
    return 0 < select(equal(middle, padded.sliced(1, begin, capacity)), 0, 1);
  };
  return {middle, sorted.order, differs_from(0), differs_from(2)};
}

Value TokenLists::spread(const Value& listed, const Value& entries) const {
  Composer& composer = *listed.composer;
  const int64_t width = vocabulary_ + 1, count = listed.count();
  const Value table = filled(composer, entries.dtype, {rows_ * width, 1}, 0);
  put_rows(table, reshaped(listed + arange(composer, rows_).unsqueezed(1) * width, {count}),
           reshaped(entries.broadcast(listed.shape), {count, 1}));
  return table.viewed({rows_, width})->sliced(1, 0, vocabulary_);
}

}  // namespace hotops::library
