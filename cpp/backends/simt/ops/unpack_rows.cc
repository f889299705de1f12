#include "schemas/unpack_rows.h"
#include "backends/simt/backend.h"
#include "backends/simt/ops/embedding_plan.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::UnpackRows, EmbeddingPlan> registration;

}  // namespace
}  // namespace hotops::simt
