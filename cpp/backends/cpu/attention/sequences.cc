#include "backends/cpu/attention/sequences.h"

#include <cstring>
#include <limits>
#include <utility>

#include "backends/cpu/rows/indices.h"
#include "backends/cpu/workspace.h"
#include "core/failure.h"

namespace hotops::cpu::attention {
namespace {

using Lengths = AttentionPlan::Lengths;

const std::byte* bytes(const void* address) { return static_cast<const std::byte*>(address); }

int64_t entry(const void* tensor, const ops::IndexStrides& strides, int64_t sequence) {
  return read_index(bytes(tensor) + sequence * strides.sequence, strides.dtype);
}

// Entries `number` and `number + 1` of a tensor of cumulative lengths. The first is `known` from
// the sequence before, if there is one.
Range read_starts(const char* name, const void* tensor, const ops::IndexStrides& strides,
                  int64_t number, int64_t known, int64_t tokens) {
  const int64_t starts[] = {number == 0 ? entry(tensor, strides, 0) : known,
                            entry(tensor, strides, number + 1)};
  for (int i = 0; i < 2; ++i) {
    if (starts[i] >= 0 && starts[i] <= tokens) continue;
    fail(ErrorKind::kIndex, ArgumentName{name}, " has ", starts[i], " at index ", number + i,
         ", expected 0 to ", tokens);
  }
  if (starts[1] < starts[0]) {
    fail(ErrorKind::kValue, ArgumentName{name}, " has ", starts[1], " at index ", number + 1,
         ", expected at least the ", starts[0], " before it");
  }
  return {starts[0], starts[1]};
}

void check_maximum(const char* name, int64_t maximum, int64_t length, int64_t number) {
  if (length <= maximum) return;
  fail(ErrorKind::kValue, ArgumentName{name}, " is ", maximum, ", expected at least ", length,
       ", the length of sequence ", number);
}

void check_rotary_positions(const Sequence& sequence) {
  const AttentionPlan& plan = sequence.plan;
  int64_t last = plan.appended > 0 ? sequence.slots.end - 1 : -1;
  if (sequence.queries > 0) last = greater(last, rotary_position(sequence, sequence.queries - 1));
  if (last < plan.rotary_rows) return;
  fail(plan.cached ? ErrorKind::kIndex : ErrorKind::kValue, "'cache_seqlens' takes sequence ",
       sequence.number, " to position ", last, ", expected less than the ", plan.rotary_rows,
       " rows of 'rotary_cos'");
}

void clear_tokens(const AttentionPlan& plan, const Arguments& arguments, Range tokens) {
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

Sequences::Sequences(const AttentionPlan& plan, const Arguments& arguments)
    : plan_(plan), arguments_(arguments) {
  if (plan.lengths == Lengths::kFixed) return;
  const auto columns_for = [&](int64_t slots) {
    return plan.page_table && slots > 0 ? ceil_div(slots, plan.page_size) : 0;
  };
  // Room for the whole table, so that a growing sequence allocates nothing.
  extents_ = reinterpret_cast<Extent*>(
      snapshot_memory(sizeof(Extent) + columns_for(plan.slots) * sizeof(int64_t), plan.sequences));
  auto* pages = reinterpret_cast<int64_t*>(extents_ + plan.sequences);
  for (int64_t number = 0; number < plan.sequences; ++number) {
    Extent& extent = extents_[number];
    extent = plan.lengths == Lengths::kCumulative ? read_cumulative(number) : read_cached(number);
    if (!plan.cosines && !plan.page_table) continue;
    const Sequence sequence = (*this)[number];
    if (plan.cosines) check_rotary_positions(sequence);
    if (!plan.page_table) continue;
    extent.pages = std::exchange(pages, pages + columns_for(extent.slots.end));
    // An engine may have given back the pages that lie before the window.
    if (extent.queries > 0) read_pages(extent, visible_slots(sequence, 0, extent.queries - 1));
    read_pages(extent, {first_new_slot(sequence), extent.slots.end});
  }
}

Sequences::Extent Sequences::read_cumulative(int64_t number) const {
  const Extent before = number > 0 ? extents_[number - 1] : Extent{};
  const Range queries = read_starts("cu_seqlens_q", arguments_.query_starts, plan_.query_starts,
                                    number, before.first_query + before.queries, plan_.queries);
  const Range keys =
      read_starts("cu_seqlens_k", arguments_.key_starts, plan_.key_starts, number,
                  before.first_key + before.slots.end, plan_.page_table ? INT64_MAX : plan_.slots);
  const int64_t length = keys.end - keys.begin;
  if (length > plan_.slots) {
    fail(ErrorKind::kIndex, "'cu_seqlens_k' gives sequence ", number, " a length of ", length,
         ", expected at most the ", plan_.slots, " slots of a row of 'block_table'");
  }
  check_maximum("max_seqlen_q", arguments_.most_queries, queries.end - queries.begin, number);
  check_maximum("max_seqlen_k", arguments_.most_keys, length, number);
  return {queries.begin, queries.end - queries.begin, keys.begin, number, {0, length}};
}

Sequences::Extent Sequences::read_cached(int64_t number) const {
  const int64_t cached =
      plan_.cached ? entry(arguments_.cached, plan_.cached, number) : arguments_.all_cached;
  if (cached < 0 || cached > plan_.slots - plan_.appended) {
    fail(ErrorKind::kIndex, "'cache_seqlens' is ", cached, " for sequence ", number,
         ", expected 0 to ", plan_.slots - plan_.appended, ": the cache has ", plan_.slots,
         " slots and ", plan_.appended, " tokens are appended");
  }
  const int64_t padding =
      plan_.left_padding ? entry(arguments_.left_padding, plan_.left_padding, number) : 0;
  if (padding < 0 || padding > cached) {
    fail(ErrorKind::kIndex, "'cache_leftpad' has ", padding, " at index ", number,
         ", expected 0 to ", cached, ", the cached length");
  }
  const int64_t row =
      plan_.cache_rows ? entry(arguments_.cache_rows, plan_.cache_rows, number) : number;
  if (row < 0 || row >= plan_.rows) {
    fail(ErrorKind::kIndex, "'cache_batch_idx' has ", row, " at index ", number,
         ", expected at least 0 and less than ", plan_.rows);
  }
  return {0, plan_.queries, 0, row, {padding, cached + plan_.appended}};
}

void Sequences::read_pages(const Extent& extent, Range slots) const {
  if (slots.begin == slots.end) return;
  const ops::IndexStrides table = plan_.page_table;
  const std::byte* const row = bytes(arguments_.page_table) + extent.row * table.sequence;
  const int64_t last = (slots.end - 1) / plan_.page_size;
  for (int64_t column = slots.begin / plan_.page_size; column <= last; ++column) {
    const int64_t page = extent.pages[column] =
        read_index(row + column * table.column, table.dtype);
    if (page >= 0 && page < plan_.pages) continue;
    fail(ErrorKind::kIndex, "'block_table' has ", page, " at index (", extent.row, ", ", column,
         "), expected at least 0 and less than ", plan_.pages, ", the number of blocks");
  }
}

Sequence Sequences::operator[](int64_t number) const {
  const AttentionPlan& plan = plan_;
  const Arguments& arguments = arguments_;
  Sequence sequence{plan, arguments, number};
  int64_t query = 0, key = 0, value = 0, mask = 0, out = 0;
  if (plan.outer_rank > 0) {
    int64_t rest = number / plan.sequences;
    number %= plan.sequences;
    for (int i = plan.outer_rank - 1; i >= 0; --i) {
      const AttentionPlan::OuterAxis& axis = plan.outer[i];
      const int64_t index = rest % axis.length;
      rest /= axis.length;
      query += index * axis.query;
      key += index * axis.key;
      value += index * axis.value;
      mask += index * axis.mask;
      out += index * axis.out;
    }
  }

  const Extent extent =
      extents_ ? extents_[number] : Extent{0, plan.queries, 0, number, {0, plan.slots}};
  sequence.queries = extent.queries;
  sequence.slots = extent.slots;
  sequence.pages = extent.pages;
  if (!plan.is_top_left) sequence.first_position = sequence.slots.end - sequence.queries;

  if (!plan.page_table) {
    key += extent.row * plan.key.sequence + extent.first_key * plan.key.token;
    value += extent.row * plan.value.sequence + extent.first_key * plan.value.token;
  }
  const auto start = [=](const ops::HeadStrides& strides) {
    return number * strides.sequence + extent.first_query * strides.token;
  };
  sequence.query = bytes(arguments.query) + query + start(plan.query);
  sequence.key = bytes(arguments.key) + key;
  sequence.value = bytes(arguments.value) + value;
  sequence.out = static_cast<std::byte*>(arguments.out) + out + start(plan.out);
  if (plan.mask) sequence.mask = bytes(arguments.mask) + mask + start(plan.mask);
  if (plan.slopes) sequence.slopes = bytes(arguments.slopes) + start(plan.slopes);
  if (plan.key_scales) sequence.key_scales = bytes(arguments.key_scales) + start(plan.key_scales);
  if (plan.value_scales) {
    sequence.value_scales = bytes(arguments.value_scales) + start(plan.value_scales);
  }
  if (plan.log_sum_exp) {
    sequence.log_sum_exp = static_cast<std::byte*>(arguments.log_sum_exp) + start(plan.log_sum_exp);
  }
  return sequence;
}

Stretch find_stretch(const Sequence& sequence, Range slots) {
  const AttentionPlan& plan = sequence.plan;
  int64_t page = 0, token = slots.begin, tokens = slots.end - slots.begin;
  if (plan.page_table) {
    page = sequence.pages[slots.begin / plan.page_size];
    token = slots.begin % plan.page_size;
    tokens = lesser(tokens, plan.page_size - token);
  }
  return {page * plan.key.sequence + token * plan.key.token,
          page * plan.value.sequence + token * plan.value.token, tokens};
}

void Sequences::clear_unclaimed_tokens() const {
  Range claimed{0, 0};
  if (plan_.sequences > 0) {
    const Extent& last = extents_[plan_.sequences - 1];
    claimed = {extents_[0].first_query, last.first_query + last.queries};
  }
  clear_tokens(plan_, arguments_, {0, claimed.begin});
  clear_tokens(plan_, arguments_, {claimed.end, plan_.queries});
}

}  // namespace hotops::cpu::attention
