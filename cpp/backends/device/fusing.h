#pragma once

#include "core/backend.h"

namespace hotops::device {

// Where a vendor has a fused call for an operator, its planner is implementation 0, and the one
// that was registered there moves to this index.
constexpr int kUnfusedImplementation = 1;

// One of these at namespace scope registers a fused planner as its library loads.
struct FusedRegistration {
  FusedRegistration(int op, Planner planner);
};

// For what the fused call cannot take.
std::unique_ptr<Plan> plan_unfused(int op, const PlanRequest& request);

// Once all planners have registered, which they do in any order.
void put_fused_planners_first();

}  // namespace hotops::device
