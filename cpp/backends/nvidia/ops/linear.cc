#include "backends/simt/ops/linear.h"

#include "backends/nvidia/product/cublas_lt.h"
#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::Linear, Linear<product::cublas_lt>> registration(1);

}  // namespace
}  // namespace hotops::simt
