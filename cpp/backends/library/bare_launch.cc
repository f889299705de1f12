#include <map>

#include "backends/device/runtime.h"
#include "backends/library/primitives.h"

// A library has no empty kernel, so this fills one element.
void hotops::device::launch_bare(int count) {
  using namespace library;
  // Never freed: they may be in use until the process ends.
  thread_local auto& steps = *new std::map<int, std::unique_ptr<Step>>;
  std::unique_ptr<Step>& fill = steps[current_device()];
  if (!fill) fill = plan_step({Primitive::kFill, {{DType::kInt32, {1}, {1}}}});
  const Workspace element(sizeof(int32_t), nullptr);
  const std::array<void*, 1> data{element.data()};
  Scratch::Sizes sizes{};
  Scratch scratch(sizes, nullptr);
  for (int done = 0; done < count; ++done) fill->run(data, {}, scratch, nullptr);
}
