#include "backends/cpu/attention/sequences.h"

#include <cstring>
#include <limits>

#include "core/failure.h"

namespace hotops::cpu::attention {
namespace {

using Lengths = Plan::Lengths;

const std::byte* bytes(const void* address) { return static_cast<const std::byte*>(address); }

int64_t read_index(const std::byte* address, DType dtype) {
  return dtype == DType::kInt32 ? *reinterpret_cast<const int32_t*>(address)
                                : *reinterpret_cast<const int64_t*>(address);
}

int64_t entry(const void* tensor, const ops::IndexStrides& strides, int64_t sequence) {
  return read_index(bytes(tensor) + sequence * strides.sequence, strides.dtype);
}

int64_t page_at(const Sequence& sequence, int64_t column) {
  const ops::IndexStrides& table = sequence.plan.page_table;
  return read_index(sequence.pages + column * table.column, table.dtype);
}

int64_t cached_length(const Plan& plan, const Arguments& arguments, int64_t number) {
  return plan.cached ? entry(arguments.cached, plan.cached, number) : arguments.all_cached;
}

int64_t cache_row(const Plan& plan, const Arguments& arguments, int64_t number) {
  return plan.cache_rows ? entry(arguments.cache_rows, plan.cache_rows, number) : number;
}

// Returns the length between two entries of a tensor of cumulative lengths.
int64_t check_starts(const char* name, const void* tensor, const ops::IndexStrides& strides,
                     int64_t number, int64_t tokens) {
  const int64_t starts[] = {entry(tensor, strides, number), entry(tensor, strides, number + 1)};
  for (int i = 0; i < 2; ++i) {
    if (starts[i] >= 0 && starts[i] <= tokens) continue;
    fail(ErrorKind::kIndex, ArgumentName{name}, " has ", starts[i], " at index ", number + i,
         ", expected 0 to ", tokens);
  }
  if (starts[1] < starts[0]) {
    fail(ErrorKind::kValue, ArgumentName{name}, " has ", starts[1], " at index ", number + 1,
         ", expected at least the ", starts[0], " before it");
  }
  return starts[1] - starts[0];
}

void check_maximum(const char* name, int64_t maximum, int64_t length, int64_t number) {
  if (length <= maximum) return;
  fail(ErrorKind::kValue, ArgumentName{name}, " is ", maximum, ", expected at least ", length,
       ", the length of sequence ", number);
}

void check_cumulative(const Plan& plan, const Arguments& arguments, int64_t number) {
  const int64_t queries =
      check_starts("cu_seqlens_q", arguments.query_starts, plan.query_starts, number, plan.queries);
  const int64_t keys = check_starts("cu_seqlens_k", arguments.key_starts, plan.key_starts, number,
                                    plan.page_table ? INT64_MAX : plan.slots);
  if (keys > plan.slots) {
    fail(ErrorKind::kIndex, "'cu_seqlens_k' gives sequence ", number, " a length of ", keys,
         ", expected at most the ", plan.slots, " slots of a row of 'block_table'");
  }
  check_maximum("max_seqlen_q", arguments.most_queries, queries, number);
  check_maximum("max_seqlen_k", arguments.most_keys, keys, number);
}

void check_cached(const Plan& plan, const Arguments& arguments, int64_t number) {
  const int64_t cached = cached_length(plan, arguments, number);
  if (cached < 0 || cached > plan.slots - plan.appended) {
    fail(ErrorKind::kIndex, "'cache_seqlens' is ", cached, " for sequence ", number,
         ", expected 0 to ", plan.slots - plan.appended, ": the cache has ", plan.slots,
         " slots and ", plan.appended, " tokens are appended");
  }
  if (plan.left_padding) {
    const int64_t padding = entry(arguments.left_padding, plan.left_padding, number);
    if (padding < 0 || padding > cached) {
      fail(ErrorKind::kIndex, "'cache_leftpad' has ", padding, " at index ", number,
           ", expected 0 to ", cached, ", the cached length");
    }
  }
  const int64_t row = cache_row(plan, arguments, number);
  if (row < 0 || row >= plan.rows) {
    fail(ErrorKind::kIndex, "'cache_batch_idx' has ", row, " at index ", number,
         ", expected at least 0 and less than ", plan.rows);
  }
}

void check_pages(const Sequence& sequence, Range slots) {
  const Plan& plan = sequence.plan;
  if (slots.begin == slots.end) return;
  const int64_t last = (slots.end - 1) / plan.page_size;
  for (int64_t column = slots.begin / plan.page_size; column <= last; ++column) {
    const int64_t page = page_at(sequence, column);
    if (page >= 0 && page < plan.pages) continue;
    fail(ErrorKind::kIndex, "'block_table' has ", page, " at index (",
         cache_row(plan, sequence.arguments, sequence.number), ", ", column,
         "), expected at least 0 and less than ", plan.pages, ", the number of blocks");
  }
}

void check_rotary_positions(const Sequence& sequence) {
  const Plan& plan = sequence.plan;
  int64_t last = plan.appended > 0 ? sequence.slots.end - 1 : -1;
  if (sequence.queries > 0) last = greater(last, rotary_position(sequence, sequence.queries - 1));
  if (last < plan.rotary_rows) return;
  fail(plan.cached ? ErrorKind::kIndex : ErrorKind::kValue, "'cache_seqlens' takes sequence ",
       sequence.number, " to position ", last, ", expected less than the ", plan.rotary_rows,
       " rows of 'rotary_cos'");
}

void clear_tokens(const Plan& plan, const Arguments& arguments, Range tokens) {
  const int64_t size = size_of(plan.out.dtype);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    for (int64_t head = 0; head < plan.heads; ++head) {
      std::byte* const row =
          static_cast<std::byte*>(arguments.out) + token * plan.out.token + head * plan.out.head;
      if (plan.out.element == size) {
        std::memset(row, 0, plan.value_size * size);
      } else {
        for (int64_t i = 0; i < plan.value_size; ++i)
          std::memset(row + i * plan.out.element, 0, size);
      }
      if (!plan.log_sum_exp) continue;
      *reinterpret_cast<float*>(static_cast<std::byte*>(arguments.log_sum_exp) +
                                token * plan.log_sum_exp.token + head * plan.log_sum_exp.head) =
          -std::numeric_limits<float>::infinity();
    }
  }
}

}  // namespace

void check_sequences(const Plan& plan, const Arguments& arguments) {
  if (plan.lengths == Lengths::kFixed) return;
  for (int64_t number = 0; number < plan.sequences; ++number) {
    if (plan.lengths == Lengths::kCumulative) {
      check_cumulative(plan, arguments, number);
    } else {
      check_cached(plan, arguments, number);
    }
    const Sequence sequence = find_sequence(plan, arguments, number);
    if (plan.cosines) check_rotary_positions(sequence);
    if (!plan.page_table) continue;
    // An engine may have given back the pages that lie before the window.
    if (sequence.queries > 0)
      check_pages(sequence, visible_slots(sequence, 0, sequence.queries - 1));
    check_pages(sequence, {first_new_slot(sequence), sequence.slots.end});
  }
}

Sequence find_sequence(const Plan& plan, const Arguments& arguments, int64_t number) {
  Sequence sequence{plan, arguments, number};
  int64_t query = 0, key = 0, value = 0, mask = 0, out = 0;
  if (plan.outer_rank > 0) {
    int64_t rest = number / plan.sequences;
    number %= plan.sequences;
    for (int i = plan.outer_rank - 1; i >= 0; --i) {
      const Plan::OuterAxis& axis = plan.outer[i];
      const int64_t index = rest % axis.length;
      rest /= axis.length;
      query += index * axis.query;
      key += index * axis.key;
      value += index * axis.value;
      mask += index * axis.mask;
      out += index * axis.out;
    }
  }

  int64_t first_query = 0, first_key = 0;
  sequence.queries = plan.queries;
  sequence.slots = {0, plan.slots};
  if (plan.lengths == Lengths::kCumulative) {
    first_query = entry(arguments.query_starts, plan.query_starts, number);
    first_key = entry(arguments.key_starts, plan.key_starts, number);
    sequence.queries = entry(arguments.query_starts, plan.query_starts, number + 1) - first_query;
    sequence.slots.end = entry(arguments.key_starts, plan.key_starts, number + 1) - first_key;
  } else if (plan.lengths == Lengths::kCached) {
    if (plan.left_padding) {
      sequence.slots.begin = entry(arguments.left_padding, plan.left_padding, number);
    }
    sequence.slots.end = cached_length(plan, arguments, number) + plan.appended;
  }
  if (!plan.is_top_left) sequence.first_position = sequence.slots.end - sequence.queries;

  const int64_t row = cache_row(plan, arguments, number);
  if (plan.page_table) {
    sequence.pages = bytes(arguments.page_table) + row * plan.page_table.sequence;
  } else {
    key += row * plan.key.sequence + first_key * plan.key.token;
    value += row * plan.value.sequence + first_key * plan.value.token;
  }
  const auto start = [=](const ops::HeadStrides& strides) {
    return number * strides.sequence + first_query * strides.token;
  };
  sequence.query = bytes(arguments.query) + query + start(plan.query);
  sequence.key = bytes(arguments.key) + key;
  sequence.value = bytes(arguments.value) + value;
  sequence.out = static_cast<std::byte*>(arguments.out) + out + start(plan.out);
  if (plan.mask) sequence.mask = bytes(arguments.mask) + mask + start(plan.mask);
  if (plan.slopes) sequence.slopes = bytes(arguments.slopes) + start(plan.slopes);
  if (plan.log_sum_exp) {
    sequence.log_sum_exp = static_cast<std::byte*>(arguments.log_sum_exp) + start(plan.log_sum_exp);
  }
  return sequence;
}

Stretch find_stretch(const Sequence& sequence, Range slots) {
  const Plan& plan = sequence.plan;
  int64_t page = 0, token = slots.begin, tokens = slots.end - slots.begin;
  if (plan.page_table) {
    page = page_at(sequence, slots.begin / plan.page_size);
    token = slots.begin % plan.page_size;
    tokens = lesser(tokens, plan.page_size - token);
  }
  return {page * plan.key.sequence + token * plan.key.token,
          page * plan.value.sequence + token * plan.value.token, tokens};
}

void clear_unclaimed_tokens(const Plan& plan, const Arguments& arguments) {
  Range claimed{0, 0};
  if (plan.sequences > 0) {
    claimed = {entry(arguments.query_starts, plan.query_starts, 0),
               entry(arguments.query_starts, plan.query_starts, plan.sequences)};
  }
  clear_tokens(plan, arguments, {0, claimed.begin});
  clear_tokens(plan, arguments, {claimed.end, plan.queries});
}

}  // namespace hotops::cpu::attention
