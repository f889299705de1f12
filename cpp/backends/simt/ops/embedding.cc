#include "schemas/embedding.h"
#include "backends/simt/backend.h"
#include "backends/simt/ops/embedding_plan.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::Embedding, EmbeddingPlan> registration;

}  // namespace
}  // namespace hotops::simt
