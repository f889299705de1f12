#include "backends/library/attention.h"

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/product.h"
#include "backends/library/tables.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

constexpr int kSoftcapNumber = 1, kInverseSoftcapNumber = 2;
constexpr int64_t kMostTokens = int64_t{1} << 29;
// The scores, or the keys, of one round. It bounds the workspace, unless one query needs more.
constexpr int64_t kTileElements = int64_t{1} << 23;
constexpr double kInfinity = INFINITY;

// Multiplies rows [batch, heads, queries, n] by a matrix for each group of heads.
Value grouped_matmul(const Value& rows, const Value& matrices) {
  Shape shape = rows.shape;
  const int64_t groups = matrices.shape[1];
  const Value product =
      matmul(reshaped(rows, {shape[0], groups, shape[1] / groups * shape[2], shape[3]}), matrices);
  shape[3] = matrices.shape[3];
  return reshaped(product, shape);
}

// Casting float8 takes a dozen passes, and a table of its values two.
Value decoded(const Value& cached) {
  if (!is_float8(cached.dtype)) return cached;
  const Value table = widened(arange(*cached.composer, 256).part(cached.dtype));
  return gather(table, low_word(cached.part(DType::kUInt8)));
}

Value as_flags(const Value& condition) {
  return select(condition, condition.composer->constant(DType::kFloat32, 1), 0);
}

// A weight of 0 does not hide a value that is not finite. Those are left out of the product, and
// put back into the rows that see them.
Value weighted_sum(const Value& weights, const Value& values, const Value& is_visible) {
  if (!is_visible) return grouped_matmul(weights, values);
  const Value distinct = is_visible.without_repeats();
  if (distinct.shape[1] == 1 && distinct.shape[2] == 1) {
    return grouped_matmul(weights, select(distinct.swapped(2, 3), values, 0));
  }
  const Value is_below = values < kInfinity, is_above = -kInfinity < values;
  const Value seen = dense(as_flags(is_visible).broadcast(weights.shape));
  const auto reached = [&](const Value& is_within, double infinity) {
    const Value counts = grouped_matmul(seen, 1 - as_flags(is_within));
    return select(0 < counts, counts.composer->constant(DType::kFloat32, infinity), 0);
  };
  const Value finite = grouped_matmul(weights, select(is_below & is_above, values, 0));
  return finite + reached(is_below, kInfinity) + reached(is_above, -kInfinity);
}

// Some queries of some entries of the batch.
class Tile {
 public:
  Tile(const AttentionParts& parts, int64_t batch_begin, int64_t batch, int64_t begin,
       int64_t queries)
      : parts_(parts), batch_begin_(batch_begin), batch_(batch), begin_(begin), queries_(queries) {}

  void attend(const Value& keys, const Value& values, const Value& slots, bool is_capped) const {
    Value scores = grouped_matmul(widened(part(parts_.query)), keys.swapped(2, 3));
    scores = scores * Scalar::of_run(kScaleNumber);
    if (parts_.key_scales) scores = scores * part(parts_.key_scales);
    if (is_capped) {
      const Value relative = scores * Scalar::of_run(kInverseSoftcapNumber);
      scores = map(DType::kFloat32, Primitive::kTanh, {relative}) * Scalar::of_run(kSoftcapNumber);
    }
    const Sight& sight = parts_.sight;
    if (parts_.slopes) {
      const Value position = per_query(sight.position);
      const Value distance = widened(maximum(position - slots, slots - position));
      scores = scores - part(parts_.slopes) * distance;
    }
    Value is_visible;
    if (sight.first) is_visible = per_query(sight.first) <= slots;
    if (sight.last) is_visible = is_visible & (slots <= per_query(sight.last));
    if (parts_.mask.dtype == DType::kBool) {
      is_visible = part(parts_.mask);
    } else if (parts_.mask) {
      const Value mask = widened(part(parts_.mask));
      scores = scores + mask;
      is_visible = equal(select(equal(mask, -kInfinity), 1, 0), 0);
    }
    if (is_visible) scores = select(is_visible, scores, -kInfinity);
    finish(with_sinks(scores), values, is_visible ? is_visible.broadcast(scores.shape) : Value{});
  }

 private:
  Value with_sinks(const Value& scores) const {
    if (!parts_.sinks) return scores;
    Shape shape = scores.shape;
    ++shape[3];
    const Value all = scores.composer->temporary(DType::kFloat32, shape);
    assign(all.sliced(3, 0, parts_.slots), scores);
    assign(all.sliced(3, parts_.slots, 1), part(parts_.sinks));
    return all;
  }

  void finish(const Value& scores, const Value& values, const Value& is_visible) const {
    const Value is_number = equal(scores, scores);
    const Value peaks = row_max(select(is_number, scores, kInfinity));
    const Value sees_any = -kInfinity < peaks, weights = softmax(scores);
    const Value& if_blind = parts_.sight.if_blind;
    const Value nothing =
        if_blind ? per_query(if_blind) : scores.composer->constant(DType::kFloat32, 0);
    // A sink is seen even after a bad length.
    const auto spoiled = [&](const Value& x) { return parts_.sinks && if_blind ? x + nothing : x; };
    Value out = weighted_sum(weights.sliced(3, 0, parts_.slots), values, is_visible);
    if (parts_.value_scales) out = out * part(parts_.value_scales);
    assign(part(parts_.out), select(sees_any, spoiled(out), nothing));
    if (!parts_.log_sum_exp) return;
    // The largest weight is 1 over the sum of the exponentials, once those are relative to the
    // peak.
    const Value largest = row_max(select(equal(weights, weights), weights, -1));
    const Value sums = peaks - map(DType::kFloat32, Primitive::kLog, {largest});
    assign(part(parts_.log_sum_exp), select(sees_any, spoiled(sums), nothing - kInfinity));
  }

  Value part(const Value& tensor) const {
    Shape shape = parts_.query.shape;
    shape[3] = tensor.rank() > 0 ? tensor.shape[-1] : 1;
    return tensor.broadcast(shape).sliced(0, batch_begin_, batch_).sliced(2, begin_, queries_);
  }

  Value per_query(const Value& numbers) const {
    const Shape& shape = parts_.query.shape;
    return part(numbers.broadcast({shape[0], shape[2]}).unsqueezed(1).unsqueezed(3));
  }

  const AttentionParts& parts_;
  int64_t batch_begin_, batch_, begin_, queries_;
};

}  // namespace

Sight Sight::through(const ops::Attention& attention, const Value& begin, const Value& end,
                     const Value& position) {
  Sight sight{begin, end - 1, position};
  if (attention.window_left < 2 * kMostTokens) {
    sight.first = maximum(begin, position - attention.window_left);
  }
  if (attention.window_right < 2 * kMostTokens) {
    sight.last = minimum(sight.last, position + attention.window_right);
  }
  return sight;
}

Choice choose_attention(const ops::AttentionArguments& arguments) {
  const double softcap = arguments.softcap;
  return {softcap > 0 ? kCappedVariant : 0,
          {arguments.scale, softcap, softcap > 0 ? 1 / softcap : 0,
           static_cast<double>(arguments.all_cached)}};
}

void expect_short_enough(int64_t queries, int64_t slots) {
  if (greater(queries, slots) <= kMostTokens) return;
  fail(ErrorKind::kNotImplemented, "it has room for ", greater(queries, slots),
       " tokens, expected at most 2**29 on the ", device::vendor().name, " back end");
}

void attend(const AttentionParts& parts, bool is_capped) {
  const Shape& shape = parts.query.shape;
  const int64_t batch = shape[0], heads = shape[1], queries = shape[2];
  if (batch == 0 || heads == 0 || queries == 0) return;
  if (parts.slots == 0) {
    fill(parts.out, 0);
    if (!parts.log_sum_exp) return;
    return parts.sinks ? assign(parts.log_sum_exp, parts.sinks)
                       : fill(parts.log_sum_exp, -kInfinity);
  }
  expect_short_enough(queries, parts.slots);
  const int64_t rows = greater(kTileElements / heads / parts.slots, 1);
  const int64_t entries = greater(rows / greater(queries, shape[3]), 1);
  const Value slots = arange(*parts.query.composer, parts.slots);
  for (int64_t first = 0; first < batch; first += entries) {
    const int64_t count = lesser(entries, batch - first);
    const Value keys = dense(widened(decoded(parts.keys(first, count))));
    const Value values = dense(widened(decoded(parts.values(first, count))));
    for (int64_t begin = 0; begin < queries; begin += rows) {
      Tile(parts, first, count, begin, lesser(rows, queries - begin))
          .attend(keys, values, slots, is_capped);
    }
  }
}

Value by_query_head(const Value& scales, int64_t heads) {
  if (!scales) return scales;
  Value own = scales;
  while (own.rank() < 2) own = own.unsqueezed(0);
  const int64_t batch = own.shape[0], kv_heads = own.shape[1];
  if (kv_heads <= 1) return own;
  return reshaped(own.unsqueezed(2).broadcast({batch, kv_heads, heads / kv_heads}), {batch, heads});
}

AttentionParts::Source slices_of(const Value& tensor) {
  return [tensor](int64_t begin, int64_t count) { return tensor.sliced(0, begin, count); };
}

AttentionParts::Source Pages::of(const Value& cache) const {
  return [cache, pages = index_](int64_t begin, int64_t count) {
    // Both become [batch, heads, columns, page size, size].
    const Value exists =
        pages.is_valid.sliced(0, begin, count).unsqueezed(1).unsqueezed(-1).unsqueezed(-1);
    const Value found =
        decoded(gather(cache, pages.safe.sliced(0, begin, count))).permuted({0, 3, 1, 2, 4});
    const Shape& shape = found.shape;
    return reshaped(select(exists, found, NAN), {count, shape[1], shape[2] * shape[3], shape[4]});
  };
}

}  // namespace hotops::library
