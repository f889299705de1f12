// The devices' division against the host's, at sizes that no test tensor reaches.

#include "backends/simt/layout/divisor.h"

#include <random>

#include "check.h"

namespace {

using hotops::simt::Divisor;

std::mt19937_64 generator(1);

int64_t of_any_width() { return static_cast<int64_t>(generator() >> (1 + generator() % 63)); }

// A multiplier that is slightly off fails first beside the greatest multiple.
void check_dividing_by(int64_t value) {
  const Divisor divisor = Divisor::of(value);
  const int64_t last = INT64_MAX / value * value;
  for (int64_t n : {int64_t{0}, value - 1, value, last - 1, last, INT64_MAX, of_any_width()}) {
    CHECK_EQ(divisor.quotient(n), n / value);
  }
}

void divides_by_powers_of_two_and_their_neighbours() {
  for (int bits = 1; bits < 63; ++bits) {
    for (int step : {-1, 0, 1}) check_dividing_by((int64_t{1} << bits) + step);
  }
}

void divides_by_any_number() {
  for (int trial = 0; trial < 100'000; ++trial) check_dividing_by(of_any_width() / 2 + 1);
}

}  // namespace

int main() {
  return check::run({
      TEST(divides_by_powers_of_two_and_their_neighbours),
      TEST(divides_by_any_number),
  });
}
