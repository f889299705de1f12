#include "bindings/fallback.h"

#include <nanobind/stl/string_view.h>

#include <optional>
#include <vector>

#include "bindings/operator.h"
#include "bindings/values.h"
#include "core/overlap.h"

namespace hotops::python {
namespace {

// The values of all the parameters, in order. Tensors say that they are on the host, but their
// memory is never touched.
struct Values {
  Values(const Schema& schema, const nb::list& values)
      : layouts(schema.tensor_slots()),
        data(schema.tensor_slots()),
        settings(schema.default_settings.begin(), schema.default_settings.end()),
        numbers(schema.default_numbers.begin(), schema.default_numbers.end()) {
    size_t index = 0;
    for (const Parameter& parameter : schema.parameters) {
      const nb::object value = values[index++];
      if (parameter.kind == Kind::kTensorList) {
        for (nb::handle item : read_list(parameter, value.ptr())) {
          layouts.emplace_back();
          data.emplace_back();
          read(schema, static_cast<int>(data.size()) - 1, item);
        }
      } else if (parameter.is_attribute() && !(parameter.tensor >= 0 && is_tensor(value.ptr()))) {
        read_attribute(schema, parameter, value.ptr(), {settings.data(), numbers.data()});
      } else if (!(parameter.takes_none && value.is_none())) {
        read(schema, parameter.tensor, value);
      }
    }
  }

  void read(const Schema& schema, int slot, nb::handle tensor) {
    Borrowed borrowed;
    const ArgumentName name = schema.name_at(slot);
    data[slot] = read_by_route(tensor.ptr(), name, Access::kRead, layouts[slot], borrowed).data;
  }

  std::vector<Layout> layouts;
  std::vector<void*> data;
  std::vector<int64_t> settings;
  std::vector<Number> numbers;
};

void expect_written_apart(const Schema& schema, std::span<const Operand> operands,
                          const Values& values) {
  std::vector<int> written;
  for (int slot = 0; slot < schema.tensor_slots(); ++slot) {
    if (values.data[slot] == nullptr || operands[slot].empty() ||
        !schema.writes(slot, values.layouts.data())) {
      continue;
    }
    for (int other : written) {
      const auto distance = static_cast<int64_t>(reinterpret_cast<uintptr_t>(values.data[other]) -
                                                 reinterpret_cast<uintptr_t>(values.data[slot]));
      expect_apart(operands[slot], operands[other],
                   overlap(operands[slot], operands[other], distance));
    }
    written.push_back(slot);
  }
}

class DryRun {
 public:
  explicit DryRun(std::string_view name) : schema_(&find_operator(name).schema) {}

  nb::dict run(const nb::list& values) {
    return named(schema_->name, [&] { return check(Values(*schema_, values)); });
  }

 private:
  // Gives the shape and dtype of each output that the call has.
  nb::dict check(const Values& values) {
    const Signature signature{0, static_cast<int>(values.layouts.size()),
                              static_cast<int>(values.settings.size()), values.layouts.data(),
                              values.settings.data()};
    if (!plan_) plan_.emplace(*schema_, signature);
    std::shared_ptr<const FixedPlan::Variant> variant;
    if (!plan_->original().key.matches(signature)) variant = plan_->variant_for(signature);
    const PreparedCall& prepared = (variant ? *variant : plan_->original()).prepared;
    prepared.check(*schema_,
                   {values.data.data(), values.numbers.data(), nullptr, values.settings.data()});
    expect_written_apart(*schema_, prepared.operands(), values);

    nb::dict outputs;
    for (const Parameter& parameter : schema_->parameters) {
      if (parameter.role != Role::kOutput) continue;
      if (const Operand& output = prepared.operands()[parameter.tensor]) {
        outputs[parameter.name] = nb::make_tuple(to_tuple(output.shape), name_of(output.dtype));
      }
    }
    return outputs;
  }

  const Schema* schema_;
  std::optional<FixedPlan> plan_;
};

// For each argument, the name of its parameter. `values` end with those of the keywords.
nb::list parameter_names(std::string_view operator_name, const nb::tuple& values,
                         const nb::tuple& keywords) {
  const BoundOperator bound = find_operator(operator_name);
  const Schema& schema = bound.schema;
  const size_t positional = values.size() - keywords.size();
  std::vector<PyObject*> sorted(schema.parameters.size() + std::size(kCallKeywords));
  const Given given{&PyTuple_GET_ITEM(values.ptr(), 0), static_cast<Py_ssize_t>(positional),
                    keywords.ptr()};
  const bool is_short = named(
      schema.name, [&] { return bind_arguments(schema, bound.keywords, given, sorted.data()); });
  nb::list names;
  for (size_t place = 0; place < positional; ++place) {
    names.append(schema.parameters[is_short ? schema.short_form[place] : place].name);
  }
  names.extend(keywords);
  return names;
}

}  // namespace

void bind_dry_run(nb::module_& module) {
  module.def("parameter_names", parameter_names);
  nb::class_<DryRun>(module, "DryRun")
      .def(nb::init<std::string_view>())
      .def("__call__", &DryRun::run);
}

}  // namespace hotops::python
