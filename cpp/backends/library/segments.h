#pragma once

// Runs of consecutive items, such as an expert's rows or a sequence's tokens, whose bounds are on
// the device. A program's shapes cannot depend on them. All indices are int32.

#include "backends/library/composer.h"

namespace hotops::library {

// Throws unless float32, in which vendors sum, can count that many.
void expect_countable(int64_t count);

// For each of `limits`, how many of the vector `numbers` are less.
Value count_below(const Value& numbers, const Value& limits);

// There is at least one segment, and one item.
struct Segments {
  // From `[segments + 1]` offsets of any value. Each is raised to 0 and to the greatest before it,
  // and lowered to `items`.
  Segments(const Value& offsets, int64_t items);

  int64_t count, items;
  Value begins, ends;  // [count]
  // These are [items]. One that lies outside has some owner.
  Value is_inside, owners, positions;
};

// The segments, without the first `skipped` items of each, cut into tiles of `size`. There are as
// many tiles as any bounds could need. The spare ones come last, and have some owner.
struct Tiles {
  Tiles(const Segments& segments, int64_t size, int64_t skipped = 0);

  int64_t count;
  Value owners, firsts;  // [count]. A spare tile's first item is past its owner's end
  Value places;          // [items]: where each lies among all tiles' items, if it is in one
};

}  // namespace hotops::library
