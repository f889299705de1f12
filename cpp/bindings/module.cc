#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/duck.h"
#include "bindings/operator.h"
#include "bindings/packed_weight.h"
#include "bindings/recording.h"
#include "bindings/tensor.h"
#include "bindings/torch_library.h"
#include "bindings/values.h"
#include "core/host_controls.h"
#include "core/plugins.h"
#include "ops/attention.h"

namespace hotops::python {
namespace {

using namespace nb::literals;

void translate_error(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    set_python_error(error, nullptr);
  }
}

uint64_t read_cache_limit(nb::handle n) {
  const int64_t limit = read_integer(n.ptr(), {"n"});
  if (limit < 0) fail(ErrorKind::kValue, "'n' is ", limit, ", expected at least 0");
  return limit;
}

void bind_cache(nb::module_& module) {
  module.def("cache_info", [] {
    const CacheInfo info = cache_info();
    return nb::make_tuple(info.hot_hits, info.table_hits, info.misses, info.evictions, info.size,
                          info.limit);
  });
  module.def("clear_cache", clear_cache, "Drops every cached plan, on all threads.");
  module.def(
      "set_cache_limit",
      [](nb::handle n) { named("set_cache_limit", [&] { set_cache_limit(read_cache_limit(n)); }); },
      "n"_a.none(), "Bounds each thread's cached plans. 0 turns caching off.");
  module.def("set_duck_cache_limit", set_duck_cache_limit);
  module.def("duck_cache_info", [] {
    const DuckCacheInfo info = duck_cache_info();
    return nb::make_tuple(info.hits, info.misses, info.size);
  });
}

void bind_profiling(nb::module_& module) {
  module.def("add_active_profiles", [](int change) { observers += change; });
  module.def("range_totals", [] {
    nb::dict totals;
    for (Range range : kAllRanges) {
      const RangeTotal total = total_of(range);
      totals[name_of(range)] = nb::make_tuple(total.count, total.nanoseconds);
    }
    return totals;
  });
}

void bind_cpu(nb::module_& module) {
  module.attr("MAX_THREADS") = max_num_threads();
  module.def("get_num_threads", get_num_threads, "The most threads that a CPU kernel uses.");
  module.def(
      "set_num_threads",
      [](nb::handle n) {
        named("set_num_threads", [&] { set_num_threads(read_integer(n.ptr(), {"n"})); });
      },
      "n"_a.none(), "Sets the most threads that a CPU kernel uses. Results do not depend on it.");
  module.def("usable_cores", usable_cores);
  module.def("borrow_openmp_threads", borrow_openmp_threads);
  module.def("cpu_isa", cpu_isa);
  module.def("supported_cpu_isas", supported_cpu_isas);
  module.def("set_cpu_isa", [](std::string_view name) {
    set_cpu_isa(name);
    clear_cache();
  });
}

void bind_registry(nb::module_& module) {
  module.attr("TORCH_IMPLEMENTATION") = kTorchImplementation;
  module.attr("MAX_HEAD_SIZE") = ops::kMaxHeadSize;
  module.def("operator_names", [] {
    nb::list names;
    for (const Schema* schema : bound_operators()) names.append(schema->name);
    return names;
  });
  module.def("backends", [] {
    nb::list statuses;
    for (const BackendStatus& status : load_backends()) {
      statuses.append(nb::make_tuple(status.name.c_str(), nb::bytes(status.why_not_loaded.c_str()),
                                     status.is_emulated));
    }
    return statuses;
  });
  module.def("device_name", [](std::string_view name) {
    const Backend* backend = find_backend(name);
    return backend != nullptr ? nb::cast(backend->device_name()) : nb::none();
  });
}

}  // namespace
}  // namespace hotops::python

NB_MODULE(_native, module) {
  using namespace hotops::python;
  nb::set_leak_warnings(false);  // daemon threads and other libraries may outlive us with tensors
  nb::register_exception_translator(translate_error);
  module.attr("__version__") = HOTOPS_VERSION;
  import_numpy();
  bind_tensor(module);
  bind_packed_weight(module);
  bind_operators(module);
  bind_cache(module);
  bind_profiling(module);
  bind_trace(module);
  bind_graph(module);
  bind_cpu(module);
  bind_registry(module);
  bind_fallback(module);
  bind_torch_library(module);
}
