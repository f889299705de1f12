#include "backends/simt/ops/linear.h"

#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::Linear, Linear<product::vendor_blas>> registration;

}  // namespace
}  // namespace hotops::simt
