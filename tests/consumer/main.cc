#include <hotops/hotops.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "layer.h"

namespace {

void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::exit(1);
}

template <class Call>
bool is_value_error(Call call) try {
  call();
  return false;
} catch (const hotops::Error& error) {
  return error.kind() == hotops::ErrorKind::kValue;
}

}  // namespace

int main() {
  float input[] = {1, 2, 3, 4, 5, 6}, weight[] = {1, 0, 1, 0, 2, 0}, bias[] = {10, 20};
  std::array<float, 4> out{};
  const auto run = [&] { run_layer(input, weight, bias, out.data(), 2, 3, 2); };

  run();
  run();
  expect(out == std::array<float, 4>{14, 24, 20, 30}, "the product");
  expect(hotops::cache_info().misses == 1 && hotops::cache_info().hot_hits == 1, "a cached plan");
  hotops::clear_cache();
  expect(hotops::cache_info().size == 0, "clearing");
  hotops::set_cache_limit(0);
  run();
  expect(hotops::cache_info().size == 0, "a limit of 0");

  hotops::set_num_threads(3);
  expect(hotops::get_num_threads() == 3, "the thread count");
  expect(is_value_error([] { hotops::set_num_threads(0); }), "refusing 0 threads");
  expect(is_value_error([&] { run_layer(nullptr, weight, bias, out.data(), 2, 3, 2); }),
         "refusing null data");
  std::puts("ok");
}
