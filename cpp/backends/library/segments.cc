#include "backends/library/segments.h"

#include "backends/library/arithmetic.h"
#include "backends/library/tables.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

Value whole(const Value& x) { return map(DType::kInt32, Primitive::kCast, {x}); }

Value clamped(const Value& offsets, int64_t most) {
  const Words words = Words::of(offsets);
  const Value fits = equal(words.high, 0) & (0 <= words.low) & (words.low <= most);
  return select(fits, words.low, select(words.high < 0, 0, most));
}

Value running_max(const Value& x) {
  const Value places = arange(*x.composer, x.count());
  return row_max(select(places <= places.unsqueezed(1), x, 0)).at(1, 0);
}

// The range that each of `count` numbers is in, or the last one.
Value owners_of(const Value& ends, int64_t count) {
  return minimum(count_below(ends, arange(*ends.composer, count) + 1), ends.count() - 1);
}

}  // namespace

void expect_countable(int64_t count) {
  if (count < 1 << 24) return;
  fail(ErrorKind::kNotImplemented, "it has ", count, " rows, expected fewer than 2**24 on the ",
       device::vendor().name, " back end");
}

Value count_below(const Value& numbers, const Value& limits) {
  expect_countable(numbers.count());
  const Value one = numbers.composer->constant(DType::kFloat32, 1);
  return whole(row_sum(select(numbers < limits.unsqueezed(1), one, 0)).at(1, 0));
}

Segments::Segments(const Value& offsets, int64_t items) : count(offsets.count() - 1), items(items) {
  expect_countable(items);
  const Value bounds = running_max(clamped(offsets, items)), all = arange(*offsets.composer, items);
  begins = bounds.sliced(0, 0, count);
  ends = bounds.sliced(0, 1, count);
  is_inside = (bounds.at(0, 0) <= all) & (all < bounds.at(0, count));
  owners = owners_of(ends, items);
  positions = select(is_inside, all - gather(begins, owners), 0);
}

Tiles::Tiles(const Segments& segments, int64_t size, int64_t skipped) {
  // A segment has at most one tile that is not full.
  const int64_t users = lesser(segments.count, segments.items / (skipped + 1));
  const int64_t gain = size - 1 - skipped;
  count = users == 0 ? 0 : (segments.items + (gain > 0 ? users : 1) * gain) / size;
  if (count == 0) return;
  Composer& composer = *segments.begins.composer;
  const Value begins = segments.begins + skipped;
  const Value needed = (maximum(segments.ends - begins, 0) + (size - 1)) / size;
  const Value after = whole(row_cumsum(widened(needed))), before = after - needed;
  owners = owners_of(after, count);
  firsts = gather(begins, owners) + (arange(composer, count) - gather(before, owners)) * size;
  places = select(segments.is_inside & (skipped <= segments.positions),
                  gather(before, segments.owners) * size + (segments.positions - skipped), 0);
}

}  // namespace hotops::library
