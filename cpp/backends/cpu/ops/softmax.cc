#include "schemas/softmax.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/softmax_rows.h"

namespace hotops::cpu {
namespace {

const Registration<ops::Softmax, SoftmaxRows<ops::Softmax, false>> registration(backend());

}  // namespace
}  // namespace hotops::cpu
