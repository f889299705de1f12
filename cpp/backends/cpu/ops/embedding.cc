#include "schemas/embedding.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/row_lookup_plan.h"

namespace hotops::cpu {
namespace {

const Registration<ops::Embedding, RowLookup> registration(backend());

}  // namespace
}  // namespace hotops::cpu
