#include "bindings/graph.h"

#include <utility>

#include "bindings/arguments.h"
#include "bindings/observe.h"
#include "bindings/results.h"
#include "core/graph.h"

namespace hotops::python {
namespace {

using namespace nb::literals;

// Unlike the system's, it is never given to another thread.
uint64_t this_thread() { return PyThreadState_GetID(PyThreadState_Get()); }

// The calls so far of one `with` block. The GIL guards it.
class Recording {
 public:
  Recording() {
    open.push_back(this);
    ++observers;
  }
  Recording(const Recording&) = delete;
  ~Recording() {
    std::erase(open, this);
    --observers;
  }

  // `visit` must run no Python code.
  static void for_each_of_thread(auto visit) {
    for (Recording* recording : open) {
      if (recording->thread_ == this_thread()) visit(*recording);
    }
  }

  std::shared_ptr<RecordedPlans> plans = std::make_shared<RecordedPlans>();
  std::vector<RecordedCall> calls;
  Watchlist tensors;

 private:
  // Never destroyed, since a graph may outlive the interpreter.
  static inline auto& open = *new std::vector<Recording*>;
  uint64_t thread_ = this_thread();
};

// What a block that ended well leaves behind.
struct Recorded {
  Watchlist tensors;
  StreamSource streams;
  Graph graph;
};

// hotops.Graph. Dropping a tensor may run any code, so a member is null before it is destroyed.
class GraphObject {
 public:
  void begin() {
    if (std::exchange(has_begun_, true)) {
      fail(ErrorKind::kRuntime, "this graph has been entered before, expected a new record()");
    }
    recording_ = std::make_unique<Recording>();
  }

  void end(bool has_failed) {
    if (!recording_) return;
    std::vector<RecordedCall> calls = std::move(recording_->calls);
    Watchlist tensors = std::exchange(recording_->tensors, {});
    recording_.reset();
    if (has_failed) return;
    Graph graph(std::move(calls));
    const StreamSource streams = tensors.stream_source(graph.device());
    tensors.expect_unmoved(streams.current(graph.device()));
    recorded_.reset(new Recorded{std::move(tensors), streams, std::move(graph)});
  }

  void replay(nb::handle given_stream) const {
    if (!recorded_) {
      fail(ErrorKind::kRuntime,
           recording_   ? "the graph is still being recorded"
           : has_begun_ ? "the graph's recording ended in an error"
                        : "nothing was recorded, expected `with hotops.record() as graph:`");
    }
    const auto& [tensors, streams, graph] = *recorded_;
    const bool asks = given_stream.is_none() || is_always_asked(graph.device());
    void* stream = asks ? streams.current(graph.device()) : nullptr;
    if (!given_stream.is_none()) stream = read_stream(given_stream.ptr());
    tensors.expect_unmoved(stream);
    if (graph.is_long()) {
      without_gil([&] { recorded_->graph.replay(stream); });
    } else {
      graph.replay(stream);
    }
    Recording::for_each_of_thread([&](Recording& outer) {
      const std::vector<RecordedCall>& calls = recorded_->graph.calls();
      outer.tensors.add(recorded_->tensors);
      outer.calls.insert(outer.calls.end(), calls.begin(), calls.end());
    });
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
  std::unique_ptr<Recording> recording_;
  std::unique_ptr<const Recorded> recorded_;
};

void replay(const GraphObject& graph, nb::handle stream) {
  const auto body = [&] { named("replay", [&] { graph.replay(stream); }); };
  if (!is_observed()) return body();
  name_thread_for_trace();
  run_as(ObservedCall("graph.replay", PlanSource::kUnknown, false), body);
}

}  // namespace

std::shared_ptr<RecordedPlans> plans_of_recordings() {
  std::shared_ptr<RecordedPlans> plans;
  Recording::for_each_of_thread([&](const Recording& recording) { plans = recording.plans; });
  return plans;
}

void add_to_recordings(const RecordedCall& call, std::span<const WatchedTensor> tensors) {
  Recording::for_each_of_thread([&](Recording& recording) {
    for (const WatchedTensor& tensor : tensors) recording.tensors.add(tensor);
    recording.calls.push_back(call);
  });
}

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
      .def("__len__", &GraphObject::size)
      .def("replay", replay, nb::kw_only(), "stream"_a.none() = nb::none(),
           "Runs the recorded calls again, on the same memory.");
  module.def(
      "record", [] { return GraphObject(); },
      "Gives a Graph, which notes the calls that this thread makes inside its `with` block. They "
      "run as usual.");
  module.def("is_recording", [] { return plans_of_recordings() != nullptr; });
}

}  // namespace hotops::python
