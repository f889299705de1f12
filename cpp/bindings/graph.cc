
#include <atomic>
#include <utility>

#include "bindings/arguments.h"
#include "bindings/observe.h"
#include "bindings/recording.h"
#include "bindings/results.h"
#include "bindings/torch_call.h"
#include "core/graph.h"

namespace hotops::python {
namespace {

using namespace nb::literals;

// Threads take turns at a graph. A lock would stay locked in the child of a `fork`.
class Turn {
 public:
  explicit Turn(std::atomic<pid_t>& holder) : holder_(holder) {
    const pid_t process = getpid();
    while (holder_.exchange(process) == process) holder_.wait(process);
  }
  Turn(const Turn&) = delete;
  ~Turn() {
    holder_ = 0;
    holder_.notify_one();
  }

 private:
  std::atomic<pid_t>& holder_;
};

// What a block that ended well leaves behind.
struct Recorded {
  Watchlist tensors;
  StreamSource streams;
  Graph graph;
  mutable std::atomic<pid_t> replaying = 0;
  mutable nb::object history{};
};

// hotops.Graph. Dropping a tensor may run any code, so a member is null before it is destroyed.
class GraphObject {
 public:
  void begin() {
    if (std::exchange(has_begun_, true)) {
      fail(ErrorKind::kRuntime, "this graph has been entered before, expected a new record()");
    }
    auto recording = std::make_shared<Recording>();
    recording->start();
    recording_ = std::move(recording);
  }

  void end(bool has_failed) {
    if (!recording_) return;
    std::vector<RecordedCall> calls = std::move(recording_->calls);
    Watchlist tensors = std::exchange(recording_->tensors, {});
    const std::shared_ptr<Recording> ended = std::move(recording_);
    if (!ended->stop()) throw nb::python_error();
    if (has_failed) return;
    Graph graph(std::move(calls));
    const StreamSource streams = tensors.stream_source(graph.device());
    tensors.expect_unmoved(streams.current(graph.device()));
    ended->framework_work->expect_unread_again_by(graph.calls());
    recorded_.reset(new Recorded{std::move(tensors), streams, std::move(graph)});
  }

  void replay(nb::handle given_stream) const {
    if (!recorded_) {
      fail(ErrorKind::kRuntime,
           recording_   ? "the graph is still being recorded"
           : has_begun_ ? "the graph's recording ended in an error"
                        : "nothing was recorded, expected `with hotops.record() as graph:`");
    }
    const Watchlist& tensors = recorded_->tensors;
    const Graph& graph = recorded_->graph;
    const bool asks = given_stream.is_none() || is_always_asked(graph.device());
    void* stream = asks ? recorded_->streams.current(graph.device()) : nullptr;
    if (!given_stream.is_none()) stream = read_stream(given_stream.ptr());
    tensors.expect_unmoved(stream);
    const bool is_followed = !tensors.of_torch().empty() && begin_torch_call(tensors.of_torch());
    std::vector<std::shared_ptr<Recording>> outer;
    if (is_observed()) outer = Recording::of_thread();
    for (const auto& recording : outer) recording->expect_replayable(graph.calls());
    // First, since the calls before one that fails have written.
    for (PyObject* tensor : tensors.written_of_torch()) note_write(tensor);
    if (is_followed) {
      refuse_gradients(recorded_->history, tensors.of_torch(), tensors.written_of_torch());
    }
    if (graph.is_long()) {
      without_gil([&] {
        const Turn turn(recorded_->replaying);
        graph.replay(stream);
      });
    } else {
      graph.replay(stream);
    }
    for (const auto& recording : outer) recording->add(graph.calls(), tensors.all());
  }

  size_t size() const {
    return recorded_ ? recorded_->graph.calls().size() : recording_ ? recording_->calls.size() : 0;
  }

  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self)) return 0;
    const GraphObject& graph = *nb::inst_ptr<GraphObject>(self);
    return graph.recorded_    ? graph.recorded_->tensors.traverse(visit, arg)
           : graph.recording_ ? graph.recording_->tensors.traverse(visit, arg)
                              : 0;
  }

  static int clear(PyObject* self) {
    if (!nb::inst_ready(self)) return 0;
    GraphObject& graph = *nb::inst_ptr<GraphObject>(self);
    graph.recording_.reset();
    graph.recorded_.reset();
    return 0;
  }

 private:
  bool has_begun_ = false;
  std::shared_ptr<Recording> recording_;
  std::unique_ptr<const Recorded> recorded_;
};

void replay(const GraphObject& graph, nb::handle stream) {
  const auto body = [&] { named("replay", [&] { graph.replay(stream); }); };
  if (!is_observed()) return body();
  name_thread_for_trace();
  run_as(ObservedCall("graph.replay", PlanSource::kUnknown, false), body);
}

}  // namespace

void bind_graph(nb::module_& module) {
  static const PyType_Slot slots[] = {
      {Py_tp_traverse, reinterpret_cast<void*>(GraphObject::traverse)},
      {Py_tp_clear, reinterpret_cast<void*>(GraphObject::clear)},
      {}};
  nb::class_<GraphObject> type(module, "Graph", nb::is_final(), nb::is_weak_referenceable(),
                               nb::type_slots(slots),
                               "The calls of a `with hotops.record()` block, and their tensors.");
  type.attr("__module__") = "hotops";
  type.def("__enter__",
           [](nb::pointer_and_handle<GraphObject> self) {
             named("record", [&] { self.p->begin(); });
             return nb::borrow(self.h);
           })
      .def(
          "__exit__",
          [](GraphObject& self, nb::handle error_type, nb::handle, nb::handle) {
            named("record", [&] { self.end(!error_type.is_none()); });
          },
          nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("__bool__", [](const GraphObject&) { return true; })
      .def("__len__", &GraphObject::size)
      .def("replay", replay, nb::kw_only(), "stream"_a.none() = nb::none(),
           "Runs the recorded calls again, on the same memory.");
  module.def(
      "record", [] { return GraphObject(); },
      "Gives a Graph, which notes the calls that this thread makes inside its `with` block. They "
      "run as usual.");
  module.def("is_recording", [] { return !Recording::of_thread().empty(); });
}

}  // namespace hotops::python
