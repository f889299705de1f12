#include "core/trace_log.h"

#include <unistd.h>

#include <cinttypes>
#include <map>

#include "core/json.h"

namespace hotops {
namespace {

template <class... Values>
void append_bytes(std::string& key, Values... values) {
  (key.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
}

// Names are compared by address: they are all literals, and two copies only make two kinds.
void make_key(const CallDescription& call, std::string& key) {
  key.clear();
  append_bytes(key, call.name, call.kernel.data(), call.source, call.implementation,
               call.tensors.size());
  for (const TracedTensor& tensor : call.tensors) {
    append_bytes(key, tensor.name.name, tensor.name.index, tensor.dtype, tensor.device.type,
                 tensor.device.id, tensor.shape.rank());
    for (int64_t size : tensor.shape) append_bytes(key, size);
  }
  key += call.error;
}

std::string name_of(const TracedTensor& tensor) {
  const auto [name, index] = tensor.name;
  return index < 0 ? name : join({name, "[", index, "]"});
}

std::string type_of(const TracedTensor& tensor) {
  const std::string type = join({tensor.dtype, tensor.shape});
  return tensor.device == kHost ? type : join({type, " on ", tensor.device});
}

// The members of a call's event, after its times.
std::string members_of(const CallDescription& call) {
  constexpr const char* kSources[] = {nullptr, "hit", "miss", "held", "replay"};
  std::string arguments;
  const auto add = [&](std::string_view name, const std::string& value) {
    arguments += join({arguments.empty() ? "" : ",", json_string(name), ":", value});
  };
  if (const char* source = kSources[static_cast<int>(call.source)]) {
    add("cache", json_string(source));
  }
  if (call.implementation >= 0) add("implementation", std::to_string(call.implementation));
  if (!call.kernel.empty()) add("kernel", json_string(call.kernel));
  for (const TracedTensor& tensor : call.tensors)
    add(name_of(tensor), json_string(type_of(tensor)));
  if (!call.error.empty()) add("error", json_string(call.error));
  return join({R"("cat":")", call.is_operator ? "operator" : "graph", R"(","name":)",
               json_string(call.name), R"(,"args":{)", arguments, "}"});
}

}  // namespace

TraceLog::TraceLog(int64_t max_events) : max_events_(max_events) {}

bool TraceLog::take_bytes(size_t bytes) {
  if (bytes > bytes_left_) return false;
  bytes_left_ -= bytes;
  return true;
}

int TraceLog::kind_of(const CallDescription& call) {
  make_key(call, key_);
  if (const auto found = kinds_by_key_.find(key_); found != kinds_by_key_.end()) {
    return found->second;
  }
  // A kind without details is always made: there are only a few for each operator.
  const char* plain_error = call.error.empty() ? "" : "failed";
  const bool has_details = !call.tensors.empty() || call.error != plain_error;
  if (has_details && !take_bytes(3 * sizeof(Kind) + 2 * key_.size() +
                                 call.tensors.size() * sizeof(TracedTensor))) {
    return kind_of({call.name,
                    call.is_operator,
                    call.source,
                    call.implementation,
                    {},
                    plain_error,
                    call.kernel});
  }
  kinds_.push_back({call});
  return kinds_by_key_[key_] = static_cast<int>(kinds_.size() - 1);
}

void TraceLog::add(const CallDescription& call, int thread, int64_t start, int64_t end,
                   std::span<const TimedRange> ranges) {
  const int kind = kind_of(call);
  ++kinds_[kind].calls;
  kinds_[kind].nanoseconds += end - start;
  if (dropped_events_ != 0 || events_.size() + 1 + ranges.size() > max_events_) {
    dropped_events_ += 1 + ranges.size();
    return;
  }
  events_.push_back({start, end, thread, kind});
  for (const TimedRange& timed : ranges) {
    events_.push_back({timed.start, timed.end, thread, ~static_cast<int>(timed.range)});
  }
}

void TraceLog::name_thread(int thread, std::string name) {
  if (take_bytes(2 * sizeof name + name.size())) thread_names_[thread] = std::move(name);
}

TraceSummary TraceLog::summary() const {
  std::map<std::pair<std::string, std::string>, CallTotal> totals;
  for (const auto& [call, calls, nanoseconds] : kinds_) {
    if (!call.is_operator) continue;
    std::string tensors;
    for (const TracedTensor& tensor : call.tensors) {
      tensors += join({tensors.empty() ? "" : ", ", name_of(tensor), "=", type_of(tensor)});
    }
    CallTotal& total =
        totals.try_emplace({call.name, tensors}, CallTotal{call.name, tensors}).first->second;
    total.calls += calls;
    total.misses += call.source == PlanSource::kMiss ? calls : 0;
    total.failures += call.error.empty() ? 0 : calls;
    total.nanoseconds += nanoseconds;
    if (!call.kernel.empty()) total.kernels.emplace(call.kernel);
  }
  TraceSummary summary{{}, dropped_events_};
  for (auto& [key, total] : totals) summary.totals.push_back(std::move(total));
  return summary;
}

void TraceLog::write(std::FILE* file) const {
  const int process = getpid();
  std::fprintf(file,
               R"({"displayTimeUnit":"ns","otherData":{"dropped_events":%)" PRId64
               "},\"traceEvents\":[\n"
               R"({"ph":"M","pid":%d,"name":"process_name","args":{"name":"hotops"}})",
               dropped_events_, process);
  for (const auto& [thread, name] : thread_names_) {
    std::fprintf(file,
                 ",\n"
                 R"({"ph":"M","pid":%d,"tid":%d,"name":"thread_name","args":{"name":%s}})",
                 process, thread, json_string(name).c_str());
  }
  std::vector<std::string> of_kinds, of_ranges;
  for (const Kind& kind : kinds_) of_kinds.push_back(members_of(kind.call));
  for (Range range : kAllRanges) {
    of_ranges.push_back(join({R"("cat":"range","name":)", json_string(name_of(range))}));
  }
  for (const Event& event : events_) {
    // Microseconds, printed from integers, since the locale could give a float a comma.
    const int64_t start = event.start - origin_, length = event.end - event.start;
    std::fprintf(file,
                 ",\n"
                 R"({"ph":"X","pid":%d,"tid":%d,"ts":%)" PRId64 R"(.%03d,"dur":%)" PRId64
                 ".%03d,%s}",
                 process, event.thread, start / 1000, static_cast<int>(start % 1000), length / 1000,
                 static_cast<int>(length % 1000),
                 (event.label < 0 ? of_ranges[~event.label] : of_kinds[event.label]).c_str());
  }
  std::fputs("\n]}\n", file);
}

}  // namespace hotops
