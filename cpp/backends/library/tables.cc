#include "backends/library/tables.h"

#include <algorithm>
#include <numeric>

#include "backends/library/arithmetic.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

// The memory that a table spans, seen as the dense table which vendors index. Its rows are the
// longest runs that the strides allow, and an entry of the real table is some number of them.
class Runs {
 public:
  Runs(const Value& table, int indexed) : table_(table), indexed_(indexed) {
    std::vector<int> inner(table.rank() - indexed);
    std::iota(inner.begin(), inner.end(), indexed);
    std::ranges::stable_sort(inner, std::greater(), [&](int axis) {
      return table.shape[axis] == 1 ? INT64_MAX : magnitude(table.strides[axis]);
    });
    order_.push_back(0);
    for (int axis : inner) order_.push_back(axis - indexed + 1);
    for (; !inner.empty(); inner.pop_back()) {
      if (table.shape[inner.back()] > 1 && table.strides[inner.back()] != dense_) break;
      dense_ *= table.shape[inner.back()];
    }
    scattered_ = inner;
    run_ = dense_;
    for (int axis = 0; axis < indexed; ++axis) run_ = std::gcd(run_, table.strides[axis]);
    for (int axis : scattered_) run_ = std::gcd(run_, table.strides[axis]);
    for (int axis = 0; axis < table.rank(); ++axis) {
      const int64_t reach = (table.shape[axis] - 1) * table.strides[axis];
      (reach < 0 ? before_ : after_) += magnitude(reach);
    }
    expect_indexable((before_ + after_ + 1) / run_);
  }

  Value memory() const {
    const Shape shape{(before_ + after_ + 1) / run_, run_};
    return {table_.composer,      table_.dtype,  shape,
            dense_strides(shape), table_.memory, table_.offset - before_ * size_of(table_.dtype)};
  }

  // [entries, runs of an entry], from a list [entries] for each indexed axis.
  Value rows_of(const std::vector<Value>& indices) const {
    Composer& composer = *table_.composer;
    Value rows = steps(indices[0], table_.strides[0]);
    for (int axis = 1; axis < indexed_; ++axis) {
      rows = rows + steps(indices[axis], table_.strides[axis]);
    }
    if (before_ > 0) rows = rows + before_ / run_;
    const auto add_axis = [&](int64_t length, int64_t stride) {
      if (length > 1) rows = rows.unsqueezed(-1) + steps(arange(composer, length), stride);
    };
    for (int axis : scattered_) add_axis(table_.shape[axis], table_.strides[axis]);
    add_axis(dense_ / run_, run_);
    return reshaped(rows, {indices[0].count(), entry_shape().count() / run_});
  }

  Shape entry_shape() const { return table_.shape.last(table_.rank() - indexed_); }

  // A list of entries with their axes in the order of the table's memory, and back.
  Value in_memory_order(const Value& entries) const { return entries.permuted(order_); }
  Value entries_of(const Value& runs, int64_t count) const {
    Value entries = runs;
    entries.shape = entry_shape();
    entries.shape.insert(0, count);
    entries.strides = entries.shape;
    const Shape strides = dense_strides(in_memory_order(entries).shape);
    for (int axis = 0; axis < order_.rank(); ++axis) entries.strides[order_[axis]] = strides[axis];
    return entries;
  }

 private:
  Value steps(const Value& indices, int64_t stride) const {
    return stride == run_ ? indices : indices * (stride / run_);
  }

  Value table_;
  int indexed_;
  Shape order_;
  std::vector<int> scattered_;  // the axes of an entry outside its dense part
  int64_t dense_ = 1;
  int64_t run_ = 1;
  int64_t before_ = 0, after_ = 0;  // elements on each side of the first
};

Shape joined(Shape first, const Shape& second) {
  for (int64_t length : second) first.push_back(length);
  return first;
}

Value flat(const Value& x) { return reshaped(x, {x.count()}); }

}  // namespace

Value narrowed(const Value& indices) {
  // Adding 0 makes a copy, which no other stream can change between its check and its use.
  if (indices.dtype == DType::kInt32) return compact(indices) + 0;
  const Words words = Words::of(indices);
  return select(equal(words.high, 0), words.low, -1);
}

Index Index::into(int64_t length, const Value& indices) {
  expect_indexable(length);
  const Value index = narrowed(indices), is_valid = (0 <= index) & (index < length);
  return {is_valid, select(is_valid, index, 0)};
}

Value gather(const Value& table, const Value& safe_indices) {
  const Shape shape = joined(safe_indices.shape, table.shape.last(table.rank() - 1));
  if (table.empty() || safe_indices.empty()) {
    return filled(*table.composer, table.dtype, {}, 0).broadcast(shape);
  }
  const Runs runs(table, 1);
  const Value rows = take_rows(runs.memory(), flat(runs.rows_of({flat(safe_indices)})));
  return *runs.entries_of(rows, safe_indices.count()).viewed(shape);
}

// A vendor's scatter skips nothing, so an entry that is not valid repeats the last valid one. If
// there is none, they all write back what the table holds.
Scatter::Scatter(const std::vector<Value>& safe_indices, const Value& is_valid) {
  const Value is_stored = flat(is_valid), own = arange(*is_valid.composer, is_stored.count());
  const Value last = row_max(select(is_stored, own, -1));
  has_any_ = 0 <= last;
  sources_ = select(is_stored, own, select(has_any_, last, 0));
  for (const Value& indices : safe_indices) {
    indices_.push_back(gather(flat(indices.broadcast(is_valid.shape)), sources_));
  }
}

void Scatter::store(const Value& table, const Value& entries) const {
  if (table.empty()) return;
  const Runs runs(table, static_cast<int>(indices_.size()));
  const Value memory = runs.memory(), places = runs.rows_of(indices_);
  const int64_t count = sources_.count(), size = entries.count() / count;
  const Value listed = reshaped(entries, joined({count}, runs.entry_shape()));
  const Value given =
      take_rows(*dense(runs.in_memory_order(listed)).viewed({count, size}), sources_);
  const Value held = flat(take_rows(memory, places.at(0, 0)));
  // No vendor selects bytes.
  const Value chosen = size_of(table.dtype) > 1
                           ? select(has_any_, given, held)
                           : select(has_any_, low_word(given), low_word(held)).part(table.dtype);
  put_rows(memory, flat(places), reshaped(chosen, {places.count(), memory.shape[1]}));
}

}  // namespace hotops::library
