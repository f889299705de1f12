#include "bindings/observe.h"

#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>

#include <optional>
#include <system_error>

#include "bindings/intake.h"
#include "bindings/recording.h"
#include "bindings/results.h"
#include "bindings/values.h"
#include "core/trace.h"

namespace hotops::python {
namespace {

// What `str` gives, or nothing if that fails.
std::string text_of(PyObject* object) {
  const nb::object text = nb::steal(object != nullptr ? in_python(PyObject_Str, object) : nullptr);
  const nb::object bytes =
      nb::steal(text ? PyUnicode_AsEncodedString(text.ptr(), "utf-8", "replace") : nullptr);
  PyErr_Clear();
  return bytes ? std::string(PyBytes_AS_STRING(bytes.ptr()), PyBytes_GET_SIZE(bytes.ptr())) : "";
}

class PythonCall final : public ObservedCall {
 public:
  PythonCall(const Schema& schema, PlanSource source)
      : ObservedCall(schema.name, source), schema_(schema), recordings_(Recording::of_thread()) {}

  void note_object(int slot, PyObject* object) {
    if (recordings_.empty()) return;
    objects_.resize(greater(std::ssize(objects_), slot + 1));
    objects_[slot] = nb::borrow(object);
  }

  // The GIL may be released.
  void note_run(const PreparedCall& prepared, const Frame& frame) override {
    ObservedCall::note_run(prepared, frame);
    has_run_ = true;
    if (recordings_.empty()) return;
    recorded_.emplace(schema_,
                      recordings_.back()->plans->copy_of(schema_, prepared, frame.settings), frame);
    stream_ = frame.stream;
    const nb::gil_scoped_acquire gil;
    for (const auto& recording : recordings_) recording->expect_replayable({&*recorded_, 1});
  }

  void note_result(PyObject* result) {
    if (!has_run_) note_implementation(kTorchImplementation);  // the one that has no plan
    if (!recorded_) return;
    const std::vector<WatchedTensor> used = watch_tensors(result);
    for (const auto& recording : recordings_) recording->add({&*recorded_, 1}, used);
  }

  void note_python_error() {
    if (trace() == 0) return;
    nb::python_error error;
    PyObject* value = error.value().ptr();
    note_failure(join({Py_TYPE(value)->tp_name, ": ", text_of(value)}));
    error.restore();
  }

 private:
  std::vector<WatchedTensor> watch_tensors(PyObject* result) {
    const PreparedCall& prepared = recorded_->prepared();
    const std::span<const Operand> operands = prepared.operands();
    objects_.resize(operands.size());
    std::vector<WatchedTensor> watched;
    for (int slot = 0, outputs = 0; slot < std::ssize(operands); ++slot) {
      if (!operands[slot]) continue;
      nb::handle object = objects_[slot];
      if (schema_.parameter_at(slot).role == Role::kOutput) {
        if (!object)
          object = PyTuple_CheckExact(result) ? PyTuple_GET_ITEM(result, outputs) : result;
        ++outputs;
      }
      watch(object, schema_.name, operands[slot].name, prepared.writes(slot),
            recorded_->frame(stream_).data[slot], stream_, watched);
    }
    return watched;
  }

  const Schema& schema_;
  bool has_run_ = false;
  // The rest is only for a thread that is recording.
  std::vector<std::shared_ptr<Recording>> recordings_;
  std::vector<nb::object> objects_;  // by slot
  std::optional<RecordedCall> recorded_;
  void* stream_ = nullptr;
};

template <class Body>
auto with_os_errors(nb::handle path, Body body) try {
  return body();
} catch (const std::system_error& error) {
  errno = error.code().value();
  PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path.ptr());
  throw nb::python_error();
}

class TraceObject {
 public:
  TraceObject(nb::handle path, nb::handle max_events) : path_(nb::borrow(path)) {
    const int64_t limit =
        named("trace", [&] { return read_integer(max_events.ptr(), {"max_events"}); });
    PyObject* encoded = nullptr;
    if (in_python(PyUnicode_FSConverter, path.ptr(), &encoded) == 0) throw nb::python_error();
    const nb::bytes bytes = nb::steal<nb::bytes>(encoded);
    with_os_errors(path_, [&] { trace_.emplace(bytes.c_str(), limit); });
  }

  nb::tuple finish() {
    TraceSummary summary;
    with_os_errors(path_, [&] { without_gil([&] { summary = trace_->finish(); }); });
    nb::list totals;
    for (const CallTotal& total : summary.totals) {
      totals.append(nb::make_tuple(total.operator_name, total.tensors, total.calls, total.misses,
                                   total.failures, total.nanoseconds, total.kernels));
    }
    return nb::make_tuple(totals, summary.dropped_events);
  }

 private:
  nb::object path_;
  std::optional<Trace> trace_;
};

}  // namespace

PyObject* observe_call(PyObject* self, PyObject* const* values, size_t positional,
                       PyObject* keywords, const Schema& schema, vectorcallfunc run) try {
  name_thread_for_trace();
  PythonCall call(schema, PyModule_Check(self) ? PlanSource::kUnknown : PlanSource::kHeld);
  nb::object result = nb::steal(run(self, values, positional, keywords));
  try {
    if (result) call.note_result(result.ptr());
  } catch (const std::exception& error) {
    result.reset();
    set_python_error(error, schema.name);
  }
  if (!result) call.note_python_error();
  return result.release().ptr();
} catch (const std::exception& error) {
  set_python_error(error, schema.name);
  return nullptr;
}

View read_observed(const Schema& schema, int slot, PyObject* object, Access access, Layout& layout,
                   Borrowed& borrowed) {
  const ArgumentName name = schema.name_at(slot);
  const View view = run_timed(Range::kTensorConvert,
                              [&] { return read_tensor(object, name, access, layout, borrowed); });
  if (auto* call = dynamic_cast<PythonCall*>(ObservedCall::current())) {
    call->note_tensor(name, layout);
    call->note_object(slot, object);
  }
  return view;
}

void name_thread_for_trace() {
  thread_local uint64_t named_in = 0;
  const uint64_t trace = open_trace();
  if (trace == 0 || std::exchange(named_in, trace) == trace) return;
  static constinit LazyModule threading{"threading"};
  const nb::object thread = threading("current_thread");
  const nb::object name = checked(in_python(PyObject_GetAttrString, thread.ptr(), "name"));
  name_thread_in_trace(trace, text_of(name.ptr()));
}

void bind_trace(nb::module_& module) {
  module.attr("DEFAULT_MAX_EVENTS") = Trace::kDefaultMaxEvents;
  nb::class_<TraceObject>(module, "Trace")
      .def(nb::init<nb::handle, nb::handle>(), nb::arg().none(), nb::arg().none())
      .def("finish", &TraceObject::finish);
}

}  // namespace hotops::python
