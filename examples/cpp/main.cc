// Runs a linear layer on plain arrays, with no Python. docs/cpp.md says how to build it.
#include <hotops/hotops.h>

#include <iostream>

#include "layer.h"

int main() {
  float input[] = {1, 2, 3, 4, 5, 6}, weight[] = {1, 0, 1, 0, 2, 0}, bias[] = {10, 20}, out[4];

  // The first call checks the shapes and makes a plan, which the others find in the cache.
  for (int step = 0; step < 3; ++step) run_layer(input, weight, bias, out, 2, 3, 2);
  std::cout << out[0] << ' ' << out[1] << '\n' << out[2] << ' ' << out[3] << '\n';
  const auto cache = hotops::cache_info();
  std::cout << cache.misses << " miss, " << cache.hot_hits << " hits\n";

  try {
    run_layer(nullptr, weight, bias, out, 2, 3, 2);
  } catch (const hotops::Error& error) {
    std::cout << error.what() << '\n';
  }
}
