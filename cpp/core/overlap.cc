#include "core/overlap.h"

#include <numeric>

namespace hotops {
namespace {

// Decides whether sum(step * x) can equal a target, with each x between 0 and its limit.
class BoundedSum {
 public:
  void add(int64_t step, int64_t limit) {
    if (step == 0 || limit == 0) return;
    int place = 0;
    while (place < count_ && terms_[place].step > step) ++place;
    if (place < count_ && terms_[place].step == step) {
      terms_[place].limit += limit;
      return;
    }
    for (int i = count_++; i > place; --i) terms_[i] = terms_[i - 1];
    terms_[place] = {step, limit, 0, 0};
  }

  Overlap reaches(int64_t target) {
    terms_[count_] = {0, 0, 0, 0};
    for (int i = count_ - 1; i >= 0; --i) {
      terms_[i].reach = terms_[i + 1].reach + terms_[i].step * terms_[i].limit;
      terms_[i].divisor = std::gcd(terms_[i + 1].divisor, terms_[i].step);
    }
    return search(0, target);
  }

 private:
  struct Term {
    int64_t step;
    int64_t limit;
    int64_t reach;    // the largest sum of this term and all smaller ones
    int64_t divisor;  // of their steps
  };

  Overlap search(int index, int64_t target) {
    const Term& term = terms_[index];
    if (--budget_ < 0) return Overlap::kUnknown;
    if (target == 0) return Overlap::kYes;
    if (target < 0 || target > term.reach || target % term.divisor != 0) return Overlap::kNo;
    const int64_t least = ceil_div(greater(0, target - terms_[index + 1].reach), term.step);
    for (int64_t x = lesser(term.limit, target / term.step); x >= least; --x) {
      const Overlap found = search(index + 1, target - x * term.step);
      if (found != Overlap::kNo) return found;
    }
    return Overlap::kNo;
  }

  Term terms_[2 * kMaxRank + 2];
  int count_ = 0;
  int64_t budget_ = 1 << 22;
};

// The usual case: each stride steps over all that the smaller ones reach.
bool strides_nest(const Operand& tensor) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] == 1) continue;
    const int64_t stride = magnitude(tensor.strides[axis]);
    int64_t reach = 0;
    for (int other = 0; other < tensor.rank(); ++other) {
      const int64_t smaller = magnitude(tensor.strides[other]);
      if (other != axis && smaller <= stride) reach += smaller * (tensor.shape[other] - 1);
    }
    if (stride <= reach) return false;
  }
  return true;
}

}  // namespace

Overlap self_overlap(const Operand& tensor) {
  if (tensor.empty() || strides_nest(tensor)) return Overlap::kNo;
  // Two indices first differ on some axis, by at least 1, and by anything on later axes.
  for (int first = 0; first < tensor.rank(); ++first) {
    if (tensor.shape[first] == 1) continue;
    BoundedSum sum;
    sum.add(magnitude(tensor.strides[first]), tensor.shape[first] - 2);
    int64_t target = -magnitude(tensor.strides[first]);
    for (int axis = first + 1; axis < tensor.rank(); ++axis) {
      sum.add(magnitude(tensor.strides[axis]), 2 * (tensor.shape[axis] - 1));
      target += magnitude(tensor.strides[axis]) * (tensor.shape[axis] - 1);
    }
    if (const Overlap found = sum.reaches(target); found != Overlap::kNo) return found;
  }
  return Overlap::kNo;
}

// Walks up from the lowest byte of `a` and down from the highest of `b`: they meet if the steps
// of both add up to the gap between those two. It counts in the largest unit that both tensors are
// made of, since steps of single bytes would hide the common divisors that cut the search short.
Overlap overlap(const Operand& a, const Operand& b, int64_t distance) {
  if (a.empty() || b.empty()) return Overlap::kNo;
  const int64_t unit = std::gcd(lesser(size_of(a.dtype), size_of(b.dtype)), distance);
  BoundedSum sum;
  for (const Operand* tensor : {&a, &b}) {
    const int64_t element = size_of(tensor->dtype) / unit;
    sum.add(1, element - 1);
    for (int axis = 0; axis < tensor->rank(); ++axis) {
      sum.add(magnitude(tensor->strides[axis]) * element, tensor->shape[axis] - 1);
    }
  }
  return sum.reaches((distance + b.extent.end - a.extent.begin) / unit - 1);
}

void expect_distinct_elements(const Operand& written) {
  const Overlap found = self_overlap(written);
  if (found == Overlap::kNo) return;
  fail(ErrorKind::kValue, written.name, " has shape ", written.shape, " and strides ",
       written.strides, found == Overlap::kYes ? ", so it overlaps" : ", so it may overlap",
       " itself, expected distinct elements to write to");
}

void expect_apart(const Operand& a, const Operand& b, Overlap found) {
  if (found == Overlap::kNo) return;
  fail(ErrorKind::kValue, a.name, " and ", b.name, found == Overlap::kYes ? " share" : " may share",
       " memory, expected distinct elements since both are written");
}

}  // namespace hotops
