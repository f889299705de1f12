// The measurements that must not include Python. `python -m hotops bench` runs this program.

#include <charconv>
#include <cstdio>
#include <limits>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "bench/benchmarks.h"

namespace hotops::bench {
namespace {

constexpr int64_t kMostThreads = 1024;

int64_t parse_count(std::string_view text, int64_t most = std::numeric_limits<int32_t>::max()) {
  int64_t count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > most) {
    throw std::invalid_argument("got '" + std::string(text) + "', expected 1 to " +
                                std::to_string(most));
  }
  return count;
}

void run(const std::vector<std::string_view>& words) {
  if (words.size() == 5 && words[0] == "cache") {
    print_cache_times({parse_count(words[1]), parse_count(words[2]), parse_count(words[3]),
                       parse_count(words[4])});
  } else if (words.size() == 4 && words[0] == "bandwidth") {
    print_read_bandwidth(static_cast<int>(parse_count(words[1], kMostThreads)),
                         parse_count(words[2]) << 20, parse_count(words[3]));
  } else {
    throw std::invalid_argument(
        "expected 'cache WARM_UP SAMPLES CALLS ROUNDS' or 'bandwidth THREADS MIB PASSES'");
  }
}

}  // namespace
}  // namespace hotops::bench

int main(int count, char** words) {
  try {
    hotops::bench::run({words + 1, words + count});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
