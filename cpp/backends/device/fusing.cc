#include "backends/device/fusing.h"

#include <utility>

#include "backends/device/backend.h"

namespace hotops::device {
namespace {

Planner fused_planners[kOperatorPlaces] = {};

}  // namespace

FusedRegistration::FusedRegistration(int op, Planner planner) { fused_planners[op] = planner; }

std::unique_ptr<Plan> plan_unfused(int op, const PlanRequest& request) {
  return backend().planner(op, kUnfusedImplementation)(request);
}

void put_fused_planners_first() {
  for (int op = 0; op < kOperatorPlaces; ++op) {
    const Planner fused = std::exchange(fused_planners[op], nullptr);
    const Planner unfused = backend().planner(op, 0);
    if (fused == nullptr || unfused == nullptr) continue;
    backend().add_planner(op, kUnfusedImplementation, unfused);
    backend().add_planner(op, 0, fused);
  }
}

}  // namespace hotops::device
