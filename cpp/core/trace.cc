#include "core/trace.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <system_error>
#include <utility>

namespace hotops {
namespace {

std::mutex mutex;
TraceLog* open_log = nullptr;
uint64_t traces_made = 0;
std::atomic<uint64_t> open_number{0};

void close_locked() {
  open_log = nullptr;
  open_number = 0;
  --observers;
}

// The file is the parent's to write.
void stop_tracing_in_children() {
  static const int registered = pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); },
                                               [] {
                                                 if (open_log != nullptr) close_locked();
                                                 mutex.unlock();
                                               });
  if (registered != 0) throw std::bad_alloc();
}

// Asked again for each trace, since fork changes it.
int thread_number(uint64_t trace) {
  thread_local uint64_t asked_in = 0;
  thread_local int number = 0;
  if (std::exchange(asked_in, trace) != trace) number = gettid();
  return number;
}

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

[[noreturn]] void refuse_file(const std::filesystem::path& path) {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot write " + path.string());
}

}  // namespace

struct Trace::State {
  std::filesystem::path path;
  TraceLog log;
  std::unique_ptr<std::FILE, CloseFile> file{};
};

Trace::Trace(const std::filesystem::path& path, int64_t max_events) {
  if (max_events < 0) {
    fail(ErrorKind::kValue, "trace: 'max_events' is ", max_events, ", expected at least 0");
  }
  stop_tracing_in_children();
  const std::scoped_lock lock(mutex);
  if (open_log != nullptr) {
    fail(ErrorKind::kRuntime, "trace: another trace is open, expected one at a time");
  }
  state_.reset(new State{path, TraceLog(max_events)});
  state_->file.reset(std::fopen(path.c_str(), "we"));
  if (!state_->file) refuse_file(path);
  open_log = &state_->log;
  open_number = ++traces_made;
  ++observers;
}

Trace::~Trace() {
  try {
    finish();
  } catch (const std::exception&) {
  }
}

TraceSummary Trace::finish() {
  const std::unique_ptr<State> state = std::move(state_);
  {
    const std::scoped_lock lock(mutex);
    if (!state || open_log != &state->log) return {};
    close_locked();
  }
  std::FILE* file = state->file.get();
  state->log.write(file);
  if (std::ferror(file) || std::fclose(state->file.release()) != 0) refuse_file(state->path);
  return state->log.summary();
}

uint64_t open_trace() { return open_number.load(std::memory_order_acquire); }

void add_to_trace(uint64_t trace, const CallDescription& call, int64_t start, int64_t end,
                  std::span<const TimedRange> ranges) {
  const std::scoped_lock lock(mutex);
  if (trace == open_number) open_log->add(call, thread_number(trace), start, end, ranges);
}

void name_thread_in_trace(uint64_t trace, std::string name) {
  const std::scoped_lock lock(mutex);
  if (trace == open_number) open_log->name_thread(thread_number(trace), std::move(name));
}

}  // namespace hotops
