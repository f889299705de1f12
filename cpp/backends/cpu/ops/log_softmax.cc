#include "schemas/log_softmax.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/softmax_rows.h"

namespace hotops::cpu {
namespace {

const Registration<ops::LogSoftmax, SoftmaxRows<ops::LogSoftmax, true>> registration(backend());

}  // namespace
}  // namespace hotops::cpu
